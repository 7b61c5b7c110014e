//! The columns in which soft deletes and history keep their state.

use std::time::SystemTime;

use arrow_schema::{DataType, Field, TimeUnit};
use chrono::DateTime;

use super::{LoadOptions, Mode};
use crate::column::{Class, Column};
use crate::datum::Datum;
use crate::dialect::Dialect;

pub(super) struct Markers {
    /// In the order of [`Markers::fields`].
    pub columns: Vec<Column>,
    dialect: Dialect,
    /// One moment for the whole load, so that a version ends exactly where the next begins.
    now: chrono::NaiveDateTime,
}

/// A quoted column and a literal for it.
pub(super) type Assignment = (String, String);

impl Markers {
    /// The columns that a mode needs, with the types that they are made with.
    pub fn fields(options: &LoadOptions, dialect: Dialect) -> Vec<Field> {
        // MySQL's instants end in 2038.
        let zone = (dialect != Dialect::MySql).then(|| "UTC".into());
        let time =
            |name| Field::new(name, DataType::Timestamp(TimeUnit::Microsecond, zone.clone()), true);
        match options.mode {
            Mode::SoftDelete => vec![time(&options.deleted_column)],
            Mode::Scd2 => vec![
                time(&options.valid_from_column),
                time(&options.valid_to_column),
                Field::new(&options.current_column, DataType::Boolean, true),
            ],
            _ => Vec::new(),
        }
    }

    pub fn new(columns: Vec<Column>, dialect: Dialect) -> Self {
        let micros = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as i64);
        Markers {
            columns,
            dialect,
            now: DateTime::from_timestamp_micros(micros).unwrap_or_default().naive_utc(),
        }
    }

    /// That the row `t` has a value in a text column that would be misread.
    pub fn odd_values(column: &Column, needed: &Field, dialect: Dialect) -> Option<String> {
        let name = format!("t.{}", dialect.quote(&column.name));
        matches!(column.class, Class::Text | Class::Padded).then(|| {
            match is_flag(column) || *needed.data_type() == DataType::Boolean {
                true => format!("{name} NOT IN ('Y', 'N')"),
                false => format!("length({name}) < length('20240101')"),
            }
        })
    }

    /// That the row `t` is neither deleted nor an old version.
    pub fn is_live(&self) -> Option<String> {
        let name = |column: &Column| format!("t.{}", self.dialect.quote(&column.name));
        Some(match &self.columns[..] {
            [deleted] if is_flag(deleted) => {
                format!("({0} IS NULL OR {0} = {1})", name(deleted), self.flag(deleted, false))
            }
            [deleted] => format!("{} IS NULL", name(deleted)),
            [_, _, current] => format!("{} = {}", name(current), self.flag(current, true)),
            _ => return None,
        })
    }

    /// What a row is given when it becomes live.
    pub fn opening(&self) -> Vec<Assignment> {
        self.assign(match &self.columns[..] {
            [deleted] if is_flag(deleted) => vec![(deleted, self.flag(deleted, false))],
            [deleted] => vec![(deleted, "NULL".into())],
            [from, to, current] => {
                let open_end = if to.nullable { "NULL" } else { "'9999-12-31'" };
                vec![
                    (from, self.now(from)),
                    (to, open_end.into()),
                    (current, self.flag(current, true)),
                ]
            }
            _ => Vec::new(),
        })
    }

    /// What a row is given when it stops being live.
    pub fn closing(&self) -> Vec<Assignment> {
        self.assign(match &self.columns[..] {
            [deleted] if is_flag(deleted) => vec![(deleted, self.flag(deleted, true))],
            [deleted] => vec![(deleted, self.now(deleted))],
            [_, to, current] => vec![(to, self.now(to)), (current, self.flag(current, false))],
            _ => Vec::new(),
        })
    }

    fn assign(&self, values: Vec<(&Column, String)>) -> Vec<Assignment> {
        values
            .into_iter()
            .map(|(column, value)| (self.dialect.quote(&column.name), value))
            .collect()
    }

    fn flag(&self, column: &Column, value: bool) -> String {
        match column.class {
            Class::Text | Class::Padded => self.dialect.text(if value { "Y" } else { "N" }),
            _ => self.dialect.literal(&Datum::Integer(value.into())),
        }
    }

    fn now(&self, column: &Column) -> String {
        self.dialect.text(&match column.class {
            Class::Date => self.now.date().to_string(),
            Class::Instant if self.dialect != Dialect::MySql => format!("{}+00:00", self.now),
            _ => self.now.to_string(),
        })
    }
}

fn is_flag(column: &Column) -> bool {
    matches!(column.class, Class::Boolean | Class::Flag | Class::Integer(_))
        || column.sql_type.ends_with("(1)") && matches!(column.class, Class::Text | Class::Padded)
}
