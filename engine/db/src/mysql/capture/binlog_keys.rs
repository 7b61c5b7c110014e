//! One table's keys in a binlog. Whatever may have changed rows without naming them ends the search.

use mysql::Value;
use mysql::binlog::value::BinlogValue;

use super::binlog_events::{Effect, Image, STATEMENT, TableKey, table_key};
use crate::Result;
use crate::capture::{Follower, KeySet, Watched};
use crate::column::{Class, Column};
use crate::mysql::BACKEND;
use crate::mysql::types::follows_the_session;
use crate::syntax::mentions;

pub(super) struct TableKeys {
    pub follower: Follower,
    pub keys: KeySet,
    /// Its ancestors, in their order, and then the table itself.
    pub tables: Vec<TableKey>,
}

/// What turns the text of `text` back into a value of the column, if its type is one that can be read.
fn typed(column: &Column, text: &str) -> Option<String> {
    let sql_type = &column.sql_type;
    Some(match column.class {
        Class::Integer(_) | Class::Flag if sql_type.contains("int") => format!(
            "CAST({text} AS {})",
            if sql_type.contains("unsigned") { "UNSIGNED" } else { "SIGNED" }
        ),
        Class::Decimal(precision, scale) => {
            format!("CAST({text} AS decimal({precision}, {scale}))")
        }
        Class::Date => format!("CAST({text} AS date)"),
        // In the hour that the session's clock shows twice, only a full comparison finds the row.
        Class::Instant if follows_the_session(column) => {
            let seconds = format!("CAST({text} AS decimal(20, 6))");
            format!(
                "IF(unix_timestamp(from_unixtime({seconds})) = {seconds}, from_unixtime({seconds}), NULL)"
            )
        }
        Class::Timestamp | Class::Instant => format!("CAST({text} AS datetime(6))"),
        // The log leaves out the zeros that pad it.
        Class::Binary if sql_type.starts_with("binary(") => {
            format!("CAST(unhex({text}) AS {sql_type})")
        }
        Class::Binary if sql_type.contains("binary") || sql_type.contains("blob") => {
            format!("unhex({text})")
        }
        Class::Text | Class::Padded => {
            let collation = column.collation.as_deref()?;
            format!(
                "CONVERT(unhex({text}) USING {}) COLLATE {collation}",
                collation.trim_matches('`').split('_').next()?
            )
        }
        _ => return None,
    })
}

pub(super) fn check_key(watched: &Watched) -> Result<()> {
    watched.key.iter().find(|column| typed(column, "").is_none()).map_or(Ok(()), |column| {
        Err(format!(
            "a key of type {} can't be read from the binlog; use --capture trigger",
            column.sql_type
        )
        .into())
    })
}

fn text(column: &Column, value: &BinlogValue<'_>) -> Option<String> {
    // By default the log does not say which integers are unsigned.
    let integer = |bits: u64| {
        let width = [("tiny", 8), ("small", 16), ("medium", 24), ("int", 32)]
            .into_iter()
            .find(|(name, _)| column.sql_type.starts_with(name));
        let spare = 64 - width.map_or(64, |(_, width)| width);
        match column.sql_type.contains("unsigned") {
            true => (bits << spare >> spare).to_string(),
            false => ((bits << spare) as i64 >> spare).to_string(),
        }
    };
    let BinlogValue::Value(value) = value else { return None };
    match (value, &column.class) {
        (Value::Int(value), Class::Integer(_) | Class::Flag) => Some(integer(*value as u64)),
        (Value::UInt(value), Class::Integer(_) | Class::Flag) => Some(integer(*value)),
        (Value::Bytes(bytes), Class::Text | Class::Padded | Class::Binary) => {
            Some(hex::encode(bytes))
        }
        (Value::Bytes(digits), Class::Decimal(..) | Class::Instant)
            if digits != b"0" || column.class != Class::Instant =>
        {
            String::from_utf8(digits.clone()).ok()
        }
        (Value::Date(1.., 1.., 1.., ..), Class::Date | Class::Timestamp | Class::Instant) => {
            Some(value.as_sql(true).trim_matches('\'').into())
        }
        _ => None,
    }
}

impl TableKeys {
    pub fn new(follower: Follower, keys: KeySet) -> TableKeys {
        let (own, ancestors) = (&follower.watched.table, follower.layout.ancestors.iter());
        let tables = ancestors.map(|(table, _)| table_key(&table.schema, &table.name));
        TableKeys {
            tables: tables.chain([table_key(&own.schema, &own.name)]).collect(),
            follower,
            keys,
        }
    }

    pub fn take(&mut self, effect: &Effect<'_>) {
        match effect {
            Effect::Nothing => {}
            Effect::Rows(table, Some(rows)) => {
                rows.iter().for_each(|row| self.take_row(table, row))
            }
            Effect::Rows(_, None) => self.keys.give_up("the binlog has rows that can't be read"),
            Effect::Definition { sql, default_schema } => {
                // The statement may be in another character set.
                let mentions = |name: &String| !name.is_ascii() || mentions(sql, name);
                let is_named = |[schema, name]: &TableKey| {
                    mentions(name) && (schema == default_schema || mentions(schema))
                };
                if self.tables.iter().any(is_named) {
                    self.keys.give_up(STATEMENT);
                }
            }
            Effect::Anything(why) => self.keys.give_up(why),
        }
    }

    /// What follows FROM to give the keys.
    pub fn as_table(&self) -> Result<String, String> {
        let key = self.follower.watched.key.iter().enumerate();
        let (values, texts): (Vec<String>, Vec<String>) = key
            .map(|(at, column)| {
                let value = typed(column, &format!("k{at}")).unwrap_or_default();
                (
                    format!("{value} AS {}", BACKEND.quote(&column.name)),
                    format!("k{at} text CHARACTER SET ascii PATH '$[{at}]'"),
                )
            })
            .unzip();
        let (values, texts) = (values.join(", "), texts.join(", "));
        Ok(format!(
            "(SELECT {values} FROM JSON_TABLE({}, '$[*]' COLUMNS ({texts})) k) t",
            BACKEND.text(&self.keys.to_json()?)
        ))
    }

    fn take_row(&mut self, table: &TableKey, [old, new]: &[Option<Image>; 2]) {
        let Follower { watched, layout, .. } = &self.follower;
        let mut ancestors =
            layout.ancestors.iter().zip(&self.tables).filter(|(_, own)| *own == table);
        let cascades = ancestors.any(|((ancestor, referenced), _)| match (old, new) {
            (Some(_), None) => ancestor.cascades_deletes,
            (Some(old), Some(new)) => referenced.as_ref().is_none_or(|referenced| {
                referenced
                    .iter()
                    .any(|&at| cell(new, at).is_some_and(|value| Some(value) != cell(old, at)))
            }),
            _ => false,
        });
        if cascades {
            self.keys.give_up("a change may have cascaded into the source's table");
        } else if self.tables.last() == Some(table) {
            for row in old.iter().chain(new) {
                let value = |(column, &at)| {
                    text(column, cell(row, at).or_else(|| cell(old.as_ref()?, at))?)
                };
                self.keys.add(watched.key.iter().zip(&layout.key).map(value).collect());
            }
        }
    }
}

fn cell(row: &Image, at: usize) -> Option<&BinlogValue<'static>> {
    row.get(at)?.as_ref()
}
