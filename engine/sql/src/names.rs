//! Names in SQL match in any case, as they do everywhere else in tabdelta.
//!
//! DataFusion puts unquoted names in lower case. So here the columns and the quoted names are too,
//! and a result's names get their spelling back from the query's aliases, or else from its inputs.

use std::collections::{HashMap, HashSet};

use arrow_schema::{Field, Schema};
use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

pub(crate) struct Names {
    /// `false` if two columns of a table differ only in case, which then has to count.
    folds: bool,
    spellings: HashMap<String, String>,
}

impl Names {
    pub fn of<'a>(schemas: impl Iterator<Item = &'a Schema>) -> Names {
        let mut names = Names { folds: true, spellings: HashMap::new() };
        for schema in schemas {
            let mut own = HashSet::new();
            for name in schema.fields().iter().map(|field| field.name()) {
                names.folds &= own.insert(fold(name));
                names.spellings.entry(fold(name)).or_insert(name.clone());
            }
        }
        names
    }

    /// The columns as DataFusion sees them. What their metadata says is left to typing.
    pub fn inner(&self, schema: &Schema) -> Schema {
        let field = |field: &Field| {
            let name = if self.folds { fold(field.name()) } else { field.name().clone() };
            Field::new(name, field.data_type().clone(), true)
        };
        Schema::new(schema.fields().iter().map(|own| field(own)).collect::<Vec<_>>())
    }

    /// A name in a result, as the user would spell it.
    pub fn outer(&self, name: &str) -> String {
        self.spellings.get(name).filter(|_| self.folds).map_or(name, String::as_str).into()
    }

    pub fn parser(&mut self, sql: &str) -> Result<Parser<'static>> {
        let tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location();
        let mut tokens =
            tokens.map_err(|cause| DataFusionError::SQL(Box::new(cause.into()), None))?;
        let mut follows_as = false;
        for token in tokens
            .iter_mut()
            .filter(|token| self.folds && !matches!(token.token, Token::Whitespace(_)))
        {
            let Token::Word(word) = &mut token.token else {
                follows_as = false;
                continue;
            };
            // The word after AS may also be the type of a cast.
            if follows_as
                && (word.keyword == Keyword::NoKeyword
                    || !self.spellings.contains_key(&fold(&word.value)))
            {
                self.spellings.insert(fold(&word.value), word.value.clone());
            }
            follows_as = word.keyword == Keyword::AS;
            word.value = fold(&word.value);
        }
        Ok(Parser::new(&GenericDialect).with_tokens_with_locations(tokens))
    }
}

fn fold(name: &str) -> String {
    tabdelta_core::fold_name(name)
}
