//! The set-based statements that make a mode's writes.

use tabdelta_load::{Action, Subject, Write};

use super::staged::{ROW, Staged};
use super::table_load::Load;
use crate::column::{Column, Role};
use crate::syntax::Assignment;

/// When a statement runs, among those of related tables.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// Children first, so that the unique values that they free can be taken.
    Early,
    /// Parents first.
    Main,
    /// Children first, now that nothing refers to the rows that go.
    Late,
}

pub(super) struct Statement {
    pub phase: Phase,
    pub sql: String,
    /// How many rows it must touch, if that is known.
    pub rows: Option<u64>,
    /// Whether it only stands for the rows that go straight in.
    pub is_direct: bool,
}

impl Statement {
    pub fn new(phase: Phase, sql: String, rows: Option<u64>) -> Statement {
        Statement { phase, sql, rows, is_direct: false }
    }
}

impl Load<'_> {
    /// The statement for a write of the rows `s` of `staged` that meet `filter`.
    pub fn statement(
        &self,
        Write(action, subject): Write,
        staged: &Staged,
        filter: &str,
    ) -> Option<String> {
        let (target, backend, markers) = (self.target, self.target.backend(), &self.target.markers);
        let update = |is_live, assignments: Vec<Assignment>| {
            (!assignments.is_empty())
                .then(|| backend.update(&staged.join(target, [filter, is_live]), &assignments))
        };
        match (action, subject) {
            (Action::Remove, Subject::Everything) => {
                Some(format!("DELETE FROM {}", target.table.rows))
            }
            (Action::Remove, _) => Some(backend.delete(&staged.join(target, [filter, "TRUE"]))),
            (Action::Retire, _) => {
                // Set to itself, such a column keeps its value.
                let restamped = target.loaded().filter(|column| column.role == Role::Restamped);
                update(
                    markers.is_live(),
                    [markers.closing.clone(), self.copied("t", restamped)].concat(),
                )
            }
            (Action::Overwrite, Subject::Returning) => update(
                "TRUE",
                [self.copied("s", self.overwritten(subject)), markers.opening.clone()].concat(),
            ),
            (Action::Overwrite, _) => {
                update(markers.is_live(), self.copied("s", self.overwritten(subject)))
            }
            (Action::Add, _) => Some(self.insert(staged, filter)),
        }
    }

    /// The columns that an overwrite sets. A returning row also takes its key's spelling, which a
    /// collation may have let differ.
    pub fn overwritten(&self, subject: Subject) -> Vec<&Column> {
        let is_set = |column: &&Column| {
            let is_writable =
                !matches!(column.role, Role::Generated | Role::Serial { always: true, .. });
            is_writable
                && (!self.target.is_in_key(&column.name)
                    || subject == Subject::Returning && column.class.is_text())
        };
        self.target.loaded().filter(is_set).collect()
    }

    /// Gives columns their values in the row `alias`.
    pub fn copied<'c>(
        &self,
        alias: &str,
        columns: impl IntoIterator<Item = &'c Column>,
    ) -> Vec<Assignment> {
        let names = columns.into_iter().map(|column| self.target.backend().quote(&column.name));
        names.map(|name| (name.clone(), format!("{alias}.{name}"))).collect()
    }

    fn insert(&self, staged: &Staged, filter: &str) -> String {
        let target = self.target;
        let written: Vec<&Column> =
            target.loaded().filter(|column| column.role != Role::Generated).collect();
        let assignments = self
            .copied("s", written.iter().copied())
            .into_iter()
            .chain(target.markers.opening.clone());
        let (names, values): (Vec<_>, Vec<_>) = assignments.unzip();
        let [overriding, order] = target.backend().insert_clauses(&written, &format!("s.{ROW}"));
        let filter = if filter == "TRUE" { String::new() } else { format!(" WHERE {filter}") };
        let (table, names, values) = (&target.table.sql, names.join(", "), values.join(", "));
        format!(
            "INSERT INTO {table} ({names}){overriding} SELECT {values} FROM {} s{filter}{order}",
            staged.name
        )
    }

    /// Moves each sequence past the numbers that were loaded.
    pub fn sequence_updates(&self) -> Vec<String> {
        let target = self.target;
        let writes = !self.is_applied && self.staged.inserted() + self.staged.updates.rows > 0;
        let advance = |column| target.backend().advance_sequence(&target.table.sql, column);
        target.loaded().filter(|_| writes).filter_map(advance).collect()
    }
}
