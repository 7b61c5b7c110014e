//! The keys in a binlog's events. Whatever may have changed rows without naming them ends the search.

use std::collections::HashMap;
use std::sync::LazyLock;

use mysql::Value;
use mysql::binlog::events::{Event, EventData, QueryEvent, RowsEventData, TableMapEvent};
use mysql::binlog::row::BinlogRow;
use mysql::binlog::value::BinlogValue;
use regex::Regex;
use tabdelta_core::catch_panic;

use super::cascades::{Ancestor, ancestors};
use crate::Result;
use crate::address::TableName;
use crate::capture::{KeySet, Watched};
use crate::column::{Class, Column};
use crate::connection::Connection;
use crate::mysql::BACKEND;
use crate::mysql::types::follows_the_session;
use crate::syntax::mentions;

/// Events that change no row: a stop, a rotation, a statement's variables, a file's format, a commit,
/// heartbeats, a statement's text, GTIDs, a view change and a prepare; then MariaDB's of those kinds.
const HARMLESS: [u8; 22] =
    [3, 4, 5, 13, 14, 15, 16, 27, 28, 29, 33, 34, 35, 36, 37, 38, 41, 42, 160, 161, 162, 163];

/// A statement's first word, and its second.
static OPENING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)^(?:\s|/\*[^!M].*?\*/|(?:#|-- )[^\n]*\n)*(\w*)\s*(\w*)").unwrap()
});

/// A row's values by their column. An image may leave out some.
type Image = Vec<Option<BinlogValue<'static>>>;

pub(super) struct KeyReader<'a> {
    watched: &'a Watched,
    pub keys: KeySet,
    /// The position of each of the key's columns.
    positions: Vec<usize>,
    /// Each with the positions of the columns whose updates cascade, if this user can see them.
    ancestors: Vec<(Ancestor, Option<Vec<usize>>)>,
    /// Of those tables and the watched one.
    maps: HashMap<u64, TableMapEvent<'static>>,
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

impl<'a> KeyReader<'a> {
    pub fn new(
        watched: &'a Watched,
        connection: &mut dyn Connection,
        keys: KeySet,
    ) -> Result<Self> {
        let position = |columns: &[Column], name: &String| {
            columns.iter().position(|column| column.name == *name)
        };
        let mut placed = Vec::new();
        for ancestor in ancestors(watched, connection)? {
            let table =
                connection.find_table(&TableName::exact(&ancestor.schema, &ancestor.name))?;
            let positions = ancestor
                .referenced
                .iter()
                .map(|name| position(&table.as_ref()?.columns, name))
                .collect();
            placed.push((ancestor, positions));
        }
        let positions = watched
            .key
            .iter()
            .map(|key| position(&watched.table.columns, &key.name))
            .collect::<Option<_>>();
        Ok(KeyReader {
            watched,
            keys,
            positions: positions.ok_or("its key has just changed")?,
            ancestors: placed,
            maps: HashMap::new(),
        })
    }

    pub fn take(&mut self, event: &Event) {
        if HARMLESS.contains(&event.header().event_type_raw()) {
            return;
        }
        let read = catch_panic(|| match event.read_data().ok()?? {
            EventData::QueryEvent(statement) => self.take_statement(&statement),
            EventData::TableMapEvent(map) => {
                self.maps.remove(&map.table_id());
                if self.tables().any(|table| is(&map, table)) {
                    self.maps.insert(map.table_id(), map.into_owned());
                }
                Some(())
            }
            EventData::RowsEvent(rows) => self.take_rows(&rows),
            _ => None,
        });
        if read != Ok(Some(())) {
            self.keys
                .give_up("the binlog has an event that can't be read, such as a compressed one");
        }
    }

    /// What follows FROM to give the keys.
    pub fn finish(self) -> Result<String, String> {
        let key = self.watched.key.iter().enumerate();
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
            BACKEND.text(&self.keys.finish()?)
        ))
    }

    fn tables(&self) -> impl Iterator<Item = [&String; 2]> {
        let own = [&self.watched.table.schema, &self.watched.table.name];
        self.ancestors.iter().map(|(table, _)| [&table.schema, &table.name]).chain([own])
    }

    fn take_statement(&mut self, statement: &QueryEvent<'_>) -> Option<()> {
        let (sql, default_schema) =
            (statement.query().to_lowercase(), statement.schema().to_lowercase());
        // The statement may be in another character set.
        let mentions = |name: &String| !name.is_ascii() || mentions(&sql, name);
        let is_ours = self.tables().any(|[schema, name]| {
            mentions(name) && (schema.to_lowercase() == default_schema || mentions(schema))
        });
        match OPENING.captures(&sql)?.extract().1 {
            // Its rows were logged when it was prepared, perhaps before this run's start.
            ["xa", "commit"] => self.keys.give_up("an XA transaction has committed"),
            [
                "begin" | "commit" | "rollback" | "savepoint" | "xa" | "grant" | "revoke" | "flush"
                | "analyze",
                _,
            ]
            | ["set", "password" | "default"] => {}
            ["create" | "drop" | "alter" | "rename" | "truncate" | "optimize" | "repair", _]
                if !is_ours => {}
            _ => self
                .keys
                .give_up("the binlog has a statement that may have changed the source's table"),
        }
        Some(())
    }

    fn take_rows(&mut self, rows: &RowsEventData<'_>) -> Option<()> {
        let Some(map) = self.maps.get(&rows.table_id()) else { return Some(()) };
        let table = &self.watched.table;
        let ancestor =
            self.ancestors.iter().find(|(table, _)| is(map, [&table.schema, &table.name]));
        let [old_columns, new_columns] = [rows.columns_before_image(), rows.columns_after_image()]
            .map(|present| {
                present.map_or(Vec::new(), |present| present.iter().by_vals().collect())
            });
        for pair in rows.rows(map) {
            let (old, new) = pair.ok()?;
            let (old, new) =
                (old.map(|row| image(row, &old_columns)), new.map(|row| image(row, &new_columns)));
            let cascades = ancestor.is_some_and(|(ancestor, referenced)| match (&old, &new) {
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
            } else if is(map, [&table.schema, &table.name]) {
                for row in old.iter().chain(&new) {
                    let value = |(column, &at)| {
                        text(column, cell(row, at).or_else(|| cell(old.as_ref()?, at))?)
                    };
                    self.keys
                        .add(self.watched.key.iter().zip(&self.positions).map(value).collect());
                }
            }
        }
        Some(())
    }
}

/// Whether names match in any case depends on the server, and to match too many does no harm.
fn is(map: &TableMapEvent<'_>, [schema, name]: [&String; 2]) -> bool {
    map.database_name().eq_ignore_ascii_case(schema) && map.table_name().eq_ignore_ascii_case(name)
}

fn image(row: BinlogRow, present: &[bool]) -> Image {
    let mut values = row.unwrap().into_iter();
    present.iter().map(|&is_present| if is_present { values.next() } else { None }).collect()
}

fn cell(row: &Image, at: usize) -> Option<&BinlogValue<'static>> {
    row.get(at)?.as_ref()
}
