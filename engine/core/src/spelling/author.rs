//! Text in a query's result that its main table did not write, so that its conventions don't apply.

use arrow_schema::Field;

const METADATA: &str = "tabdelta:author";

/// Who else wrote a column's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    /// The query itself. No flag applies to its numbers.
    Query,
    /// Another of its tables. Only a convention that names the column applies.
    OtherTable,
}

impl Author {
    fn name(self) -> &'static str {
        ["query", "other table"][self as usize]
    }

    /// The author that a field is marked with.
    pub fn of(field: &Field) -> Option<Author> {
        let name = field.metadata().get(METADATA)?;
        [Author::Query, Author::OtherTable].into_iter().find(|author| author.name() == name)
    }

    /// The field, with that mark if it is text.
    pub fn on(self, mut field: Field) -> Field {
        if field.data_type().is_string() {
            field.metadata_mut().insert(METADATA.to_string(), self.name().to_string());
        }
        field
    }
}
