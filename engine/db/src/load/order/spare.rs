//! Values that no row has, for rows that step aside within the transaction.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use chrono::{NaiveDate, TimeDelta};

use crate::Result;
use crate::catalog::UniqueKey;
use crate::column::{Class, Column, Role, length_of};
use crate::load::table_load::Load;
use crate::syntax::mentions;

/// Longer text is made of a prefix that nobody uses, and a number.
const SHORT_TEXT: u32 = 16;

/// How many of each column's spare values have been given out.
#[derive(Default)]
pub(super) struct Spares(HashMap<String, usize>);

impl Load<'_> {
    /// The column in which a row gives up a unique value, and whether NULL will do for that.
    pub(super) fn parking_column(&self, key: &UniqueKey) -> Option<(&Column, bool)> {
        let (target, keys) = (self.target, &self.target.around.foreign_keys);
        let refers = |name: &String| {
            keys.iter().any(|key| {
                key.child == target.table.sql && key.columns.iter().any(|(child, _)| child == name)
            })
        };
        let candidates = target.loaded().filter(|column| {
            let is_free = matches!(column.role, Role::Plain | Role::Serial { always: false, .. })
                && !target.is_in_key(&column.name);
            is_free && key.parts.iter().any(|part| mentions(part, &column.name))
        });
        // An expression may make something of NULL.
        let is_part = |column: &Column| {
            key.parts.iter().any(|part| part.starts_with(&target.backend().quote(&column.name)))
        };
        let choices = candidates
            .map(|column| (column, column.nullable && key.nulls_are_distinct && is_part(column)));
        let choices = choices.filter(|(column, takes_null)| {
            *takes_null || !refers(&column.name) && has_spares(&column.class)
        });
        choices.max_by_key(|(_, takes_null)| *takes_null)
    }

    /// The values of an expression over a column, in the table and in every staged row.
    fn everywhere(
        &self,
        column: &Column,
        select: impl Fn(&str, &str) -> String,
    ) -> Result<Vec<String>> {
        let (target, name) = (self.target, self.target.backend().quote(&column.name));
        let staged = [&self.staged.updates, &self.staged.inserts]
            .into_iter()
            .filter(|staged| staged.rows > 0);
        let mut found = Vec::new();
        for table in staged.map(|staged| &staged.name).chain([&target.table.rows]) {
            found.extend(
                target
                    .session
                    .connection
                    .lock()
                    .query(&select(&name, table))?
                    .into_iter()
                    .flatten()
                    .flatten(),
            );
        }
        Ok(found)
    }
}

fn has_spares(class: &Class) -> bool {
    use Class::*;
    matches!(
        class,
        Integer(_)
            | Decimal(..)
            | Number
            | Float32
            | Float64
            | Text
            | Padded
            | Binary
            | Uuid
            | Date
            | Timestamp
            | Instant
            | Any
    )
}

impl Spares {
    /// The next `count` values for a column, as text.
    pub fn take(
        &mut self,
        load: &Load<'_>,
        column: &Column,
        takes_null: bool,
        count: usize,
    ) -> Result<ArrayRef> {
        if takes_null {
            return Ok(Arc::new(StringArray::new_null(count)));
        }
        let given = self.0.entry(column.name.clone()).or_default();
        let values = StringArray::from_iter_values(
            unused(load, column)?.skip(*given).take(count).collect::<Vec<_>>(),
        );
        *given += count;
        match values.iter().len() == count {
            true => Ok(Arc::new(values)),
            false => Err(format!("rows swap their values of the unique column {:?}, and it has no room for one to step aside; make the constraint deferrable", column.name).into()),
        }
    }
}

fn unused(load: &Load<'_>, column: &Column) -> Result<Box<dyn Iterator<Item = String>>> {
    let day = |year| NaiveDate::from_ymd_opt(year, 12, 30).unwrap_or_default();
    let length = length_of(&column.base_type).filter(|length| *length < SHORT_TEXT);
    Ok(match (&column.class, length) {
        (Class::Date, _) => Box::new(
            (0..2_000_000).map(move |back| (day(9998) - TimeDelta::days(back)).to_string()),
        ),
        (class @ (Class::Timestamp | Class::Instant), _) => {
            // Every server's times reach this far.
            let (last, offset) = (
                day(2037).and_time(Default::default()),
                if *class == Class::Instant { "+00:00" } else { "" },
            );
            Box::new((1..).map(move |back| format!("{}{offset}", last - TimeDelta::seconds(back))))
        }
        (Class::Uuid, _) => Box::new(
            (0..).map(|number| uuid::Uuid::from_u128((0x7ab_de17a << 92) + number).to_string()),
        ),
        (Class::Text | Class::Padded, Some(length)) => {
            let taken = load.everywhere(column, |name, table| {
                format!("SELECT DISTINCT lower(trim({name})) FROM {table}")
            })?;
            let taken: HashSet<String> = taken.into_iter().collect();
            let all = (0..36u128.pow(length)).map(move |number| {
                (0..length)
                    .filter_map(|place| {
                        char::from_digit((number / 36u128.pow(place) % 36) as u32, 36)
                    })
                    .collect::<String>()
            });
            Box::new(all.filter(move |text| !taken.contains(text)))
        }
        (Class::Text | Class::Padded | Class::Binary | Class::Any, _) => {
            Box::new((0u64..).map(|number| format!("~td~{number}")))
        }
        _ => {
            let highest =
                load.everywhere(column, |name, table| format!("SELECT max({name}) FROM {table}"))?;
            let whole = |number: &String| number.split('.').next()?.parse::<i128>().ok();
            Box::new(
                (highest.iter().filter_map(whole).max().unwrap_or(0) + 1..)
                    .map(|number| number.to_string()),
            )
        }
    })
}
