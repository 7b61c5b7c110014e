//! The checks that keep a load from destroying what it should not.

use std::sync::atomic::Ordering::Relaxed;

use super::{Load, Mode};
use crate::column::Role;
use crate::connection::ForeignKey;
use crate::dialect::Dialect;
use crate::error::{Refusal, Result};

impl Load<'_> {
    pub(super) fn check_rows(&mut self) -> Result<()> {
        self.check_expected()?;
        if self.is_idle() {
            return Ok(());
        }
        let target = self.target;
        let (table, mut connection) = (&target.table.sql, target.session.connection.lock());
        let needed = target.options.max_deletes.rows_needed(self.deletes.rows).min(i64::MAX as u64);
        if !self.changes.are_fresh && needed > 0 {
            // Counting stops where the table is known to be large enough.
            let rows = connection.count(&format!(
                "(SELECT 1 AS one FROM {table} t WHERE {} LIMIT {needed}) enough",
                target.is_live()
            ))?;
            target.options.max_deletes.allow(self.deletes.rows, rows)?;
        }
        if self.inserts.rows > 0 && matches!(target.options.mode, Mode::Upsert | Mode::SoftDelete) {
            let is_present = format!(
                "EXISTS (SELECT 1 FROM {table} t WHERE {})",
                self.inserts.matches(target, "t", "s")
            );
            self.returning =
                connection.count(&format!("{} s WHERE {is_present}", self.inserts.name))?;
        }
        let fixed = target
            .columns
            .iter()
            .map(|column| &column.to)
            .filter(|column| matches!(column.role, Role::Serial { always: true, .. }));
        for column in fixed.filter(|_| self.updates.rows > 0 && target.options.mode != Mode::Scd2) {
            let name = target.dialect().quote(&column.name);
            if connection
                .any(&format!("{} AND t.{name} <> s.{name}", self.updates.joined(target)))?
            {
                let detail =
                    "it is GENERATED ALWAYS, so it can't be updated; leave it out with --exclude"
                        .into();
                return Err(Refusal::Inexact { column: column.name.clone(), detail }.into());
            }
        }
        Ok(())
    }

    pub(super) fn check_reload(&mut self) -> Result<()> {
        let target = self.target;
        self.cleared = target.session.connection.lock().count(&target.table.sql)?;
        target
            .options
            .max_deletes
            .allow(self.cleared.saturating_sub(self.inserts.rows), self.cleared)?;
        let mut own: Vec<String> = target
            .unloaded()
            .filter(|column| column.role != Role::Generated)
            .map(|column| column.name.clone())
            .collect();
        if target.dialect() == Dialect::Postgres {
            // Rows would move from the tables that inherit from it to the table itself.
            let heirs = "SELECT 'every row of ' || oid::regclass FROM pg_inherits, pg_class WHERE oid = inhrelid AND NOT relispartition";
            let heirs = format!(
                "{heirs} AND inhparent = {}::regclass",
                target.dialect().text(&target.table.sql)
            );
            own.extend(
                target.session.connection.lock().query(&heirs)?.into_iter().flatten().flatten(),
            );
        }
        match own.is_empty() || self.cleared == 0 || target.options.allow_reset {
            true => Ok(()),
            false => Err(Refusal::Reset(own).into()),
        }
    }

    pub(super) fn refuse_cascades(&self, is_due: impl Fn(&ForeignKey) -> bool) -> Result<()> {
        let target = self.target;
        let removes =
            self.cleared > 0 || (target.options.mode == Mode::Mirror && self.deletes.rows > 0);
        if removes && !target.sees_all_references && !target.options.allow_cascade {
            return Err(Refusal::UnseenReferences.into());
        }
        let at_risk = |key: &&ForeignKey| {
            is_due(key)
                && key.cascades
                && key.parent == target.table.sql
                && !target.options.allow_cascade
        };
        for key in target.foreign_keys.iter().filter(at_risk) {
            for victims in self.victims(key) {
                if target.session.connection.lock().any(&victims)? {
                    return Err(Refusal::Cascade(key.child.clone()).into());
                }
            }
        }
        Ok(())
    }

    /// The rows `c` that should stay but refer to a deleted row, each set to follow FROM.
    fn victims(&self, key: &ForeignKey) -> Vec<String> {
        let target = self.target;
        let links = key.links(target.dialect());
        let referring =
            |rows: &str| format!("{rows} c, {} AND {links}", self.deletes.joined(target));
        match (target.options.mode, key.is_to_itself()) {
            (Mode::Reload, false) => {
                vec![format!("{} c, {} t WHERE {links}", key.child, key.parent)]
            }
            (Mode::Mirror, _) if self.deletes.rows == 0 => Vec::new(),
            (Mode::Mirror, false) => vec![referring(&key.child)],
            // Unenforced keys don't cascade, and the count of orphans catches these rows.
            (Mode::Mirror, true) if !target.session.is_unenforced.load(Relaxed) => {
                let staying =
                    format!("{} AND {}", referring(&key.child), self.deletes.lacks(target, "c"));
                if !key
                    .columns
                    .iter()
                    .all(|(child, _)| target.columns.iter().any(|column| column.to.name == *child))
                {
                    return vec![staying];
                }
                let written = [&self.updates, &self.inserts]
                    .into_iter()
                    .filter(|staged| staged.rows > 0)
                    .map(|staged| referring(&staged.name));
                written
                    .chain([format!("{staying} AND {}", self.updates.lacks(target, "c"))])
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    /// For each foreign key, the rows that break it. Empty where the server enforces them.
    pub(super) fn count_orphans(&self) -> Result<Vec<u64>> {
        let (target, dialect) = (self.target, self.target.dialect());
        let count = |key: &ForeignKey| {
            let filled: String = key
                .columns
                .iter()
                .map(|(child, _)| format!("c.{} IS NOT NULL AND ", dialect.quote(child)))
                .collect();
            let orphans = format!(
                "{} c WHERE {filled}NOT EXISTS (SELECT 1 FROM {} t WHERE {})",
                key.child,
                key.parent,
                key.links(dialect)
            );
            target.session.connection.lock().count(&orphans)
        };
        target
            .foreign_keys
            .iter()
            .filter(|_| target.session.is_unenforced.load(Relaxed) && !self.is_idle())
            .map(count)
            .collect()
    }
}
