//! The guard against a mode that would take a table's deleted rows and old versions for live rows.

use std::sync::LazyLock;

use regex::Regex;
use tabdelta_core::fold_name;
use tabdelta_load::{Action, Keeps, Refusal, Subject};

use super::markers::{Marker, kept_by};
use super::staged::Staged;
use super::target::DatabaseTarget;
use crate::Result;
use crate::column::{Class, Column, Role};

/// The names that other programs give the marker of a deleted row, and that of a version's end.
static USUAL_NAMES: LazyLock<[(Keeps, Regex); 2]> = LazyLock::new(|| {
    [
        (
            Keeps::DeletedRows,
            Regex::new(r"^(_\w+_|_|is_?)?(deleted|removed)(_?at|_on|_flag)?$").unwrap(),
        ),
        (
            Keeps::Versions,
            Regex::new(r"^((dbt_|_dlt_)valid_to|_fivetran_end|effective_to)$").unwrap(),
        ),
    ]
});

impl DatabaseTarget {
    /// A column that the source does not fill may be a marker of another mode, whose deleted rows and
    /// old versions this one would take for live rows.
    pub fn refuse_other_modes(&self) -> Result<()> {
        for column in self.unloaded().filter(|_| !self.options.allow_reset) {
            for (keeps, usual) in
                USUAL_NAMES.iter().filter(|(keeps, _)| *keeps != self.policy().keeps)
            {
                let (name, names) = (fold_name(&column.name), self.options.markers(*keeps));
                // For a history, its second marker: only a closed version has an end.
                let is_named = usual.is_match(&name) || fold_name(names[names.len() / 2]) == name;
                if column.comment.contains(&kept_by(*keeps))
                    || is_named && self.is_marked(column, *keeps)?
                {
                    return Err(Refusal::OtherMode {
                        mode: keeps.mode(),
                        column: column.name.clone(),
                    }
                    .into());
                }
            }
        }
        Ok(())
    }

    /// Whether a column of a marker's name is in use as one.
    fn is_marked(&self, column: &Column, keeps: Keeps) -> Result<bool> {
        let marker = Marker::new(self, column, None);
        let is_begin =
            |own: &&Column| fold_name(&own.name) == fold_name(&self.options.valid_from_column);
        let is_marked = match self.unloaded().find(is_begin).filter(|_| keeps == Keeps::Versions) {
            Some(begin) => format!("{} IS NOT NULL", Marker::new(self, begin, None).name),
            None if marker.is_flag() => format!("{} <> {}", marker.name, marker.flag(false)),
            None => format!("{} IS NOT NULL", marker.name),
        };
        Ok(marker.first_value(&is_marked)?.is_some())
    }

    /// Under any name, a marker shows by setting rows that the source lacks apart from all the others.
    pub fn refuse_removing_kept_rows(&self, deletes: &Staged) -> Result<()> {
        if self.options.allow_reset
            || deletes.rows == 0
            || !self.policy().makes(Action::Remove, Subject::Deletes)
        {
            return Ok(());
        }
        let staying = format!("{} t WHERE {}", self.table.rows, deletes.lacks(self, "t"));
        for column in self.unloaded().filter(|column| column.role == Role::Plain) {
            let (marker, backend) = (Marker::new(self, column, None), self.backend());
            let is_time = matches!(column.class, Class::Date | Class::Timestamp | Class::Instant);
            let name = &marker.name;
            let live_values = match column.class {
                _ if is_time => {
                    vec![marker.time_for_never()?.map_or("NULL".into(), |time| backend.text(&time))]
                }
                Class::Integer(_) => vec!["NULL".into(), "0".into()],
                _ if marker.is_flag() => vec!["NULL".into(), marker.flag(true), marker.flag(false)],
                _ => Vec::new(),
            };
            for live in live_values {
                let is_marked = if live == "NULL" {
                    format!("{name} IS NOT NULL")
                } else {
                    format!("{name} <> {live}")
                };
                let is_live = if live == "NULL" {
                    format!("{name} IS NULL")
                } else {
                    format!("{name} = {live}")
                };
                // Other numbers are neither flags nor Unix times.
                let is_mark = if matches!(column.class, Class::Integer(_)) {
                    format!("({name} = 1 OR {name} > 99999999)")
                } else {
                    is_marked.clone()
                };
                if self.session.any(&deletes.joined(self, &is_mark))?
                    && !self.session.any(&format!("{staying} AND {is_marked}"))?
                    && self.session.any(&format!("{staying} AND {is_live}"))?
                {
                    return Err(Refusal::MarkedRows(column.name.clone()).into());
                }
            }
        }
        Ok(())
    }
}
