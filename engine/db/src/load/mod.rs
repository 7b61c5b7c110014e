//! Loading changes into a table.
//!
//! The loader has no rules of comparison of its own. To learn whether a column holds a value
//! exactly, or whether the table still has the rows that a change replaces, it reads them back and
//! asks the engine.

mod by_key;
mod create;
mod expected;
mod generation;
mod guards;
mod markers;
mod options;
mod script;
mod session;
mod stage;
mod statements;
mod target;
mod together;

use tabdelta_core::{Counts, Source, Stage};

pub use options::{LoadOptions, MaxDeletes, Mode};
pub use session::{Locked, Session};
pub use target::Target;
pub use together::write_together;

use crate::connection::ForeignKey;
use crate::dialect::Dialect;
use crate::error::Refusal;
use stage::Staged;
use statements::{Phase, Statement};

/// The rows to load. Each source can be read more than once.
#[derive(Clone, Copy)]
pub struct Changes<'a> {
    /// Rows to add.
    pub inserts: &'a dyn Source,
    /// The new versions of changed rows.
    pub updates: &'a dyn Source,
    /// Rows to remove.
    pub deletes: &'a dyn Source,
    /// The old versions of changed rows, if they are known.
    pub before: Option<&'a dyn Source>,
    /// How many rows each has.
    pub counts: Counts,
    /// Whether they come from comparing this very table, under its lock.
    pub are_fresh: bool,
}

/// Changes on their way into one table.
///
/// The phases are, in order: [`Load::stage`], [`Session::begin`], [`Load::check`],
/// [`Load::alter`], [`write_together`], [`Load::finish`] and [`Session::commit`]. Loads of related
/// tables can share a session.
pub struct Load<'a> {
    target: &'a Target<'a>,
    changes: Changes<'a>,
    inserts: Staged,
    updates: Staged,
    deletes: Staged,
    /// How many of the inserts meet a row that is still in the table, and overwrite it.
    returning: u64,
    /// How many rows a reload removes.
    cleared: u64,
    /// How many rows broke each foreign key beforehand, where the server does not enforce them.
    orphans: Vec<u64>,
    is_applied: bool,
}

impl<'a> Load<'a> {
    /// Copies the changes to temporary tables, and checks that every value arrived exactly.
    pub fn stage(target: &'a Target<'a>, changes: Changes<'a>) -> tabdelta_core::Result<Self> {
        target.attempt(Stage::Load, || {
            let Counts { inserts, updates, deletes, .. } = changes.counts;
            let deletes = if target.options.mode == Mode::Upsert { 0 } else { deletes };
            if changes.are_fresh {
                target.options.max_deletes.allow(deletes, changes.counts.old_rows())?;
            }
            Ok(Load {
                inserts: Staged::create(target, "inserts", changes.inserts, inserts, false)?,
                updates: Staged::create(target, "updates", changes.updates, updates, false)?,
                deletes: Staged::create(target, "deletes", changes.deletes, deletes, true)?,
                target,
                changes,
                returning: 0,
                cleared: 0,
                orphans: Vec::new(),
                is_applied: false,
            })
        })
    }

    /// Runs every guard. Unless this is a dry run, the table is kept from other writers from here on.
    /// Cascades into the tables that are loaded `together` with it are checked as they are written.
    pub fn check(&mut self, together: &[Target<'_>]) -> tabdelta_core::Result<()> {
        let target = self.target;
        target.attempt(Stage::Load, || {
            self.inserts.refuse_merged_keys(target)?;
            if !target.exists {
                return self.refuse_changes_to_nothing();
            }
            if target.dialect() == Dialect::Postgres && !target.options.dry_run && !self.is_idle() {
                target
                    .session
                    .execute(&format!("LOCK TABLE {} IN EXCLUSIVE MODE", target.table.sql))?;
            }
            match target.options.mode {
                Mode::Reload => self.check_reload()?,
                _ => self.check_rows()?,
            }
            if !self.is_idle() {
                self.refuse_cascades(|key| {
                    key.is_to_itself() || together.iter().all(|other| other.table.sql != key.child)
                })?;
                self.orphans = self.count_orphans()?;
            }
            Ok(())
        })
    }

    /// Creates the table or adds its missing columns. MySQL commits when it does that, so it must
    /// come before any load in the session writes.
    pub fn alter(&self) -> tabdelta_core::Result<()> {
        self.target.attempt(Stage::Load, || {
            self.definitions()
                .into_iter()
                .try_for_each(|(sql, undo)| self.target.session.define(&sql, Some(undo)))
        })
    }

    /// Checks the foreign keys that the server did not, and moves sequences past the new keys.
    pub fn finish(&self) -> tabdelta_core::Result<()> {
        self.target.attempt(Stage::Load, || {
            for ((key, before), after) in
                self.target.foreign_keys.iter().zip(&self.orphans).zip(self.count_orphans()?)
            {
                if after > *before {
                    return Err(Refusal::Orphans(key.child.clone()).into());
                }
            }
            self.sequence_updates()
                .iter()
                .try_for_each(|sql| self.target.session.execute(sql).map(drop))
        })
    }

    /// Checks that the table now holds every changed row as it should.
    pub fn verify(&self) -> tabdelta_core::Result<()> {
        self.target.attempt(Stage::Verify, || {
            self.unapplied()?.map_or(Ok(()), |example| Err(Refusal::Unverified { example }.into()))
        })
    }

    /// Whether [`Load::check`] found that the table has these changes already.
    pub fn is_applied(&self) -> bool {
        self.is_applied
    }

    /// What the load does to the table's rows.
    pub fn counts(&self) -> Counts {
        let Counts { unchanged, .. } = self.changes.counts;
        match self.is_applied {
            true => Counts { unchanged: self.changes.counts.new_rows(), ..Counts::default() },
            false => Counts {
                inserts: self.inserts.rows,
                updates: self.updates.rows,
                deletes: self.deletes.rows + self.cleared,
                unchanged,
            },
        }
    }

    /// The statements that change the table, in order.
    pub fn plan(&self) -> Vec<String> {
        let definitions = self.definitions().into_iter().map(|(sql, _)| sql);
        definitions.chain(self.statements().into_iter().map(|statement| statement.sql)).collect()
    }

    /// Whether it leaves every row as it is.
    pub fn is_idle(&self) -> bool {
        let counts = self.counts();
        counts.inserts + counts.updates + counts.deletes == 0
            && (self.target.options.mode != Mode::Reload || self.is_applied)
    }

    fn run(&self, is_due: impl Fn(Phase) -> bool) -> tabdelta_core::Result<()> {
        let session = self.target.session;
        self.target.attempt(Stage::Load, || {
            let due: Vec<Statement> =
                self.statements().into_iter().filter(|statement| is_due(statement.phase)).collect();
            let confirm = |statement: &Statement, touched| match touched == statement.rows {
                true => Ok(()),
                false => Err(Refusal::RowCount {
                    statement: statement.sql.clone(),
                    expected: statement.rows,
                    touched,
                }
                .into()),
            };
            if let Some(sql) = self.as_one_statement(&due) {
                let touched = session.connection.lock().query(&sql)?.concat();
                return due.iter().zip(touched).try_for_each(|(statement, rows)| {
                    confirm(statement, rows.unwrap_or_default().parse()?)
                });
            }
            due.iter()
                .try_for_each(|statement| confirm(statement, session.execute(&statement.sql)?))
        })
    }
}

impl ForeignKey {
    fn is_to_itself(&self) -> bool {
        self.child == self.parent
    }

    /// That the row `c` refers to the row `t`.
    fn links(&self, dialect: Dialect) -> String {
        let link = |(child, parent): &(String, String)| {
            format!("t.{} = c.{}", dialect.quote(parent), dialect.quote(child))
        };
        self.columns.iter().map(link).collect::<Vec<_>>().join(" AND ")
    }
}
