//! The columns of a query's result, in the forms that the rest of tabdelta knows.

use arrow_schema::{DataType, Field};
use datafusion::common::DFSchema;
use datafusion::error::Result;
use tabdelta_core::{Author, Tag, is_verbatim, undeclared, verbatim};

use super::{Relation, Role, Scope, Tables, Value};
use crate::kernels::Manner;
use crate::session::Session;
use crate::types::{Class, NUMBER, item_of};

impl Relation {
    /// The relation as it leaves the query, and a field without a name for each of its columns.
    pub fn into_result(self, session: &Session) -> Result<(Relation, Vec<Field>)> {
        let tables = Tables::default();
        let scope = Scope::new(session, &tables, DFSchema::empty(), Vec::new());
        let (columns, fields) =
            self.columns.iter().map(|value| scope.outgoing(value.clone())).unzip();
        Ok((self.with_columns(columns)?, fields))
    }
}

impl Scope<'_> {
    fn outgoing(&self, value: Value) -> (Value, Field) {
        let own = value.origins.first().map(|origin| &origin.field);
        if let Some(field) = own.filter(|_| value.role == Role::Carried) {
            let field = undeclared(field.clone());
            return (value, field);
        }
        let own_tag = own.filter(|_| value.role == Role::Read).and_then(Tag::of);
        let tag = match (Class::of(&value.data_type), own_tag) {
            (Class::Decimal, Some(Tag::Numeral))
            | (Class::Json, Some(Tag::JsonValue))
            | (Class::Text, Some(Tag::Padded)) => own_tag,
            _ if value.data_type == NUMBER => Some(Tag::Number),
            (Class::Json, _) => Some(Tag::Json),
            (Class::Interval, _) => Some(Tag::Interval),
            (Class::Uuid, _) => Some(Tag::Uuid),
            _ => None,
        };
        let is_code = value.data_type.is_string()
            && value.origins.iter().any(|origin| is_verbatim(&origin.field));
        let author = match value.origins.as_slice() {
            _ if tag.is_some() || Class::of(&value.data_type) != Class::Text => None,
            [] => Some(Author::Query),
            origins => origins.iter().find_map(|origin| Author::of(&origin.field)),
        };
        let value = match item_of(&value.data_type).map(|item| item.data_type()) {
            // Arrow would show all 38 places.
            Some(&NUMBER) => {
                let item = Tag::Number.on(Field::new_list_field(DataType::Utf8, true));
                self.convert(value, &DataType::List(item.into()), Manner::Cast)
            }
            _ => value,
        };
        let value = if matches!(tag, None | Some(Tag::Uuid)) { value } else { self.text(value) };
        let field = Field::new("", value.data_type.clone(), true);
        let field = if is_code { verbatim(field) } else { field };
        let field = author.into_iter().fold(field, |field, author| author.on(field));
        (value, tag.into_iter().fold(field, |field, tag| tag.on(field)))
    }
}
