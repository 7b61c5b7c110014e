//! A load as a script of plain statements, for a person to review and run.

use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;

use tabdelta_core::{Counts, Stage};

use super::Load;
use crate::dialect::Dialect;
use crate::error::Result;

impl Load<'_> {
    /// Writes the statements that the load would run, with its rows as literals. Call it after
    /// [`Load::check`]: the script repeats none of the checks.
    pub fn write_script(&self, out: &mut dyn Write) -> tabdelta_core::Result<()> {
        self.target.attempt(Stage::Load, || {
            let Counts { inserts, updates, deletes, .. } = self.counts();
            writeln!(out, "-- inserts: {inserts}, updates: {updates}, deletes: {deletes}")?;
            if !self.is_applied {
                writeln!(out, "-- Run this with a client that stops at the first error: psql -v ON_ERROR_STOP=1, mysql, or sqlite3 -bail.")?;
                self.script(&mut |sql| Ok(writeln!(out, "{sql};")?))?;
            }
            Ok(out.flush()?)
        })
    }

    fn script(&self, emit: &mut dyn FnMut(&str) -> Result<()>) -> Result<()> {
        let (target, dialect) = (self.target, self.target.dialect());
        let enforces = u8::from(!target.session.is_unenforced.load(Relaxed));
        let settings = match dialect {
            Dialect::Postgres => {
                vec!["SET client_encoding = 'UTF8'".into(), crate::postgres::TEXT_FORMS.into()]
            }
            Dialect::MySql => vec![
                format!("SET NAMES utf8mb4, time_zone = '+00:00', foreign_key_checks = {enforces}"),
                crate::mysql::WRITE_MODE.into(),
                format!("USE {}", dialect.quote(&target.table.schema)),
            ],
            Dialect::Sqlite => vec![format!("PRAGMA foreign_keys = {enforces}")],
        };
        let mut opening = [
            dialect.begin().iter().map(|&sql| sql.into()).collect(),
            self.definitions().into_iter().map(|(sql, _)| sql).collect::<Vec<_>>(),
        ];
        if dialect == Dialect::MySql {
            opening.reverse();
        }
        settings.iter().chain(opening.iter().flatten()).try_for_each(|sql| emit(sql))?;
        let all = [
            (&self.deletes, self.changes.deletes),
            (&self.updates, self.changes.updates),
            (&self.inserts, self.changes.inserts),
        ];
        let filled = || all.iter().filter(|(staged, _)| staged.rows > 0);
        for (staged, source) in filled() {
            emit(&staged.definition(target))?;
            staged.convert(target, *source, |values| {
                dialect.inserts(&staged.name, values).iter().try_for_each(|sql| emit(sql))
            })?;
            staged.preparation(target).iter().try_for_each(|sql| emit(sql))?;
        }
        let statements = self.statements();
        let writes = self
            .as_one_statement(&statements)
            .map_or(statements.into_iter().map(|statement| statement.sql).collect(), |sql| {
                vec![sql]
            });
        let temporary = if dialect == Dialect::MySql { "TEMPORARY " } else { "" };
        let drops = filled().map(|(staged, _)| format!("DROP {temporary}TABLE {}", staged.name));
        writes
            .into_iter()
            .chain(self.sequence_updates())
            .chain(target.mark_removal()?)
            .chain(["COMMIT".into()])
            .chain(drops)
            .try_for_each(|sql| emit(&sql))
    }
}
