//! The set-based statements that move staged changes into the table.

use super::markers::Assignment;
use super::stage::{ROW, Staged};
use super::{Load, Mode};
use crate::column::{Class, Column, Role};
use crate::connection::ForeignKey;
use crate::dialect::Dialect;

/// Deletes come first, so that the unique values that they free can be taken.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Delete,
    Update,
    Insert,
}

pub(super) struct Statement {
    pub phase: Phase,
    pub sql: String,
    /// How many rows it must touch.
    pub rows: u64,
}

impl Load<'_> {
    pub(super) fn statements(&self) -> Vec<Statement> {
        let (target, markers) = (self.target, &self.target.markers);
        let (inserts, updates, deletes) = (&self.inserts, &self.updates, &self.deletes);
        let mut statements = Vec::new();
        let mut add = |phase, rows, sql: &dyn Fn() -> String| {
            statements.extend((rows > 0 && !self.is_applied).then(|| Statement {
                phase,
                sql: sql(),
                rows,
            }));
        };
        let live = markers.is_live();
        add(Phase::Delete, self.cleared, &|| format!("DELETE FROM {}", target.table.sql));
        add(Phase::Delete, deletes.rows, &|| match live {
            None => self.delete_sql(),
            Some(_) => self.update_sql(deletes, markers.closing(), &live),
        });
        if target.options.mode == Mode::Scd2 {
            add(Phase::Update, updates.rows, &|| {
                self.update_sql(updates, markers.closing(), &live)
            });
            add(Phase::Update, updates.rows, &|| self.insert_sql(updates, false));
        } else {
            add(Phase::Update, updates.rows, &|| {
                self.update_sql(updates, self.new_values(false), &live)
            });
        }
        let revival = [self.new_values(true), markers.opening()].concat();
        add(Phase::Insert, if revival.is_empty() { 0 } else { self.returning }, &|| {
            self.update_sql(inserts, revival.clone(), &None)
        });
        add(Phase::Insert, inserts.rows - self.returning, &|| {
            self.insert_sql(inserts, self.returning > 0)
        });
        statements
    }

    /// PostgreSQL checks foreign keys when a statement ends, so a table that refers to itself needs
    /// all of its changes in one. It returns the rows that each part touched.
    pub(super) fn as_one_statement(&self, statements: &[Statement]) -> Option<String> {
        let target = self.target;
        if target.dialect() != Dialect::Postgres
            || statements.len() < 2
            || !target.foreign_keys.iter().any(ForeignKey::is_to_itself)
        {
            return None;
        }
        let parts = statements.iter().enumerate().map(|(at, part)| {
            (
                format!("step{at} AS ({} RETURNING 1)", part.sql),
                format!("(SELECT count(*) FROM step{at}) AS step{at}"),
            )
        });
        let (steps, counts): (Vec<_>, Vec<_>) = parts.unzip();
        Some(format!("WITH {}\nSELECT {}", steps.join(",\n"), counts.join(", ")))
    }

    /// Moves each sequence past the numbers that were loaded, and never back.
    pub(super) fn sequence_updates(&self) -> Vec<String> {
        let (target, dialect) = (self.target, self.target.dialect());
        let update = |column: &Column| {
            let Role::Serial { sequence, .. } = &column.role else { return None };
            let (name, literal) = (dialect.quote(&column.name), dialect.text(sequence));
            Some(format!(
                "SELECT setval({literal}, highest) FROM (SELECT max({name}) AS highest FROM {}) t, pg_sequence \
                WHERE seqrelid = {literal}::regclass AND seqincrement > 0 AND \
                CASE WHEN highest <= pg_sequence_last_value({literal}) THEN false ELSE highest >= nextval({literal}) END",
                target.table.sql
            ))
        };
        let writes = !self.is_applied && self.inserts.rows + self.updates.rows > 0;
        target.columns.iter().filter(|_| writes).filter_map(|column| update(&column.to)).collect()
    }

    /// A returning row also takes its key's spelling, which a collation may have let differ.
    fn new_values(&self, is_returning: bool) -> Vec<Assignment> {
        let target = self.target;
        let is_set = |at: &usize, column: &Column| {
            let is_writable =
                !matches!(column.role, Role::Generated | Role::Serial { always: true, .. });
            is_writable
                && (!target.key.contains(at)
                    || is_returning && matches!(column.class, Class::Text | Class::Padded))
        };
        let names = target
            .columns
            .iter()
            .enumerate()
            .filter(|(at, column)| is_set(at, &column.to))
            .map(|(_, column)| target.dialect().quote(&column.to.name));
        names.map(|name| (name.clone(), format!("s.{name}"))).collect()
    }

    fn delete_sql(&self) -> String {
        let (target, staged) = (self.target, &self.deletes);
        let (table, name, matches) =
            (&target.table.sql, &staged.name, staged.matches(target, "t", "s"));
        match target.dialect() {
            Dialect::Postgres => format!("DELETE FROM {table} t USING {name} s WHERE {matches}"),
            Dialect::MySql => format!("DELETE t FROM {table} t, {name} s WHERE {matches}"),
            Dialect::Sqlite if staged.null_keys.contains(&true) => format!(
                "DELETE FROM {table} AS t WHERE EXISTS (SELECT 1 FROM {name} s WHERE {matches})"
            ),
            Dialect::Sqlite => format!(
                "DELETE FROM {table} AS t WHERE ({}) IN (SELECT {} FROM {name} s)",
                target.key_list("t."),
                target.key_list("s.")
            ),
        }
    }

    fn update_sql(
        &self,
        staged: &Staged,
        assignments: Vec<Assignment>,
        filter: &Option<String>,
    ) -> String {
        let target = self.target;
        let (table, name) = (&target.table.sql, &staged.name);
        let condition = filter.iter().fold(staged.matches(target, "t", "s"), |matches, filter| {
            format!("{matches} AND {filter}")
        });
        let set = |prefix| {
            assignments
                .iter()
                .map(|(column, value)| format!("{prefix}{column} = {value}"))
                .collect::<Vec<_>>()
                .join(", ")
        };
        match target.dialect() {
            Dialect::MySql => {
                format!("UPDATE {table} t, {name} s SET {} WHERE {condition}", set("t."))
            }
            dialect => format!(
                "UPDATE {}{table} AS t SET {} FROM {name} s WHERE {condition}",
                or_abort(dialect),
                set("")
            ),
        }
    }

    fn insert_sql(&self, staged: &Staged, only_absent: bool) -> String {
        let (target, dialect) = (self.target, self.target.dialect());
        let written = || {
            target
                .columns
                .iter()
                .map(|column| &column.to)
                .filter(|column| column.role != Role::Generated)
        };
        let copied = written()
            .map(|column| dialect.quote(&column.name))
            .map(|name| (name.clone(), format!("s.{name}")));
        let (names, values): (Vec<_>, Vec<_>) = copied.chain(target.markers.opening()).unzip();
        let overriding =
            if written().any(|column| matches!(column.role, Role::Serial { always: true, .. })) {
                " OVERRIDING SYSTEM VALUE"
            } else {
                ""
            };
        let (table, name) = (&target.table.sql, &staged.name);
        let absent = only_absent.then(|| {
            format!(
                " WHERE NOT EXISTS (SELECT 1 FROM {table} t WHERE {})",
                staged.matches(target, "t", "s")
            )
        });
        let (names, values, absent) =
            (names.join(", "), values.join(", "), absent.unwrap_or_default());
        // Only MySQL, which may scan its index, could lose the source's order.
        let order =
            if dialect == Dialect::MySql { format!(" ORDER BY s.{ROW}") } else { String::new() };
        format!(
            "INSERT {}INTO {table} ({names}){overriding} SELECT {values} FROM {name} s{absent}{order}",
            or_abort(dialect)
        )
    }
}

/// A SQLite table can declare that a conflict replaces the other row.
fn or_abort(dialect: Dialect) -> &'static str {
    if dialect == Dialect::Sqlite { "OR ABORT " } else { "" }
}
