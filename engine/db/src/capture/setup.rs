//! Installing a capture on a source, looking at it, and removing it.

use serde::Serialize;
use tabdelta_load::Patience;

use super::position::Position;
use super::{Capture, Watched, installed_name, trigger, watcher_of};
use crate::Result;
use crate::address::Address;
use crate::connection::{Access, Connection, connect};

/// The state of a capture on its source.
#[derive(Clone, Debug, Default, Serialize)]
pub struct CaptureStatus {
    /// The name of its change table and triggers, or of its slot and publication.
    pub name: Option<String>,
    /// Why it can't be used, if it can't.
    pub problem: Option<String>,
    /// Whether the target has a position.
    pub has_position: bool,
    /// The entries in the change table.
    pub pending_entries: Option<u64>,
    /// The bytes of the server's log that the target has yet to follow.
    pub lag_bytes: Option<u64>,
    /// The bytes of log that the slot holds back, or of all binlogs.
    pub held_bytes: Option<u64>,
}

impl Capture {
    /// The statements that make it work, which are none if it does. With `runs`, they are run too.
    pub fn install(
        &self,
        pair: [&Address; 2],
        key: &[String],
        runs: bool,
        patience: &Patience,
    ) -> Result<Vec<String>> {
        let access = if runs { Access::Write } else { Access::Read };
        let (watched, mut connection) = Watched::open(pair, self, key, access, patience)?;
        let (connection, from) = (&mut *connection, &watched.address);
        let creation = match (watched.check_installed(connection), watched.log()) {
            (Err(_), _) if *self == Capture::Trigger => trigger::creation(&watched, connection)?,
            (Err(_), Some(log)) if log.is_installed() => log.creation(&watched, connection)?,
            (checked, _) => return checked.map(|()| Vec::new()),
        };
        let dismantling = |connection: &mut dyn Connection| {
            self.dismantling(connection, &watched.table.schema, &watched.name)
        };
        let statements = [dismantling(connection)?, creation].concat();
        self.carry_out(from, connection, statements, runs, patience).inspect_err(|_| {
            // Half an installation would burden the source, and serve nobody.
            if !self.is_one_transaction(from) {
                let _ = dismantling(connection)
                    .and_then(|undo| self.carry_out(from, connection, undo, true, patience));
            }
        })
    }

    /// The statements that remove what was installed, even if the table has gone. With `runs`, they are run too.
    pub fn remove(
        &self,
        pair @ [from, _]: [&Address; 2],
        runs: bool,
        patience: &Patience,
    ) -> Result<Vec<String>> {
        let mut connection =
            connect(from, if runs { Access::Write } else { Access::Read }, &patience.progress)?;
        connection.commit()?;
        let typed = from.named_table()?;
        let (default_schema, found) = connection.resolve(typed)?;
        let schema =
            found.map(|[schema, _]| schema).or(typed.schema.clone()).unwrap_or(default_schema);
        let statements = self.dismantling(
            &mut *connection,
            &schema,
            &installed_name(pair, &schema, &typed.name),
        )?;
        self.carry_out(from, &mut *connection, statements, runs, patience)
    }

    /// How it stands, for a target at this position.
    pub fn status(
        &self,
        pair: [&Address; 2],
        key: &[String],
        last: Option<&Position>,
        patience: &Patience,
    ) -> Result<CaptureStatus> {
        let (watched, mut connection) = Watched::open(pair, self, key, Access::Read, patience)?;
        let (connection, log) = (&mut *connection, watched.log());
        let problem = watched.check_installed(connection).err().map(|problem| problem.to_string());
        let is_installed = *self == Capture::Trigger || log.is_some_and(|log| log.is_installed());
        let [lag_bytes, held_bytes] = match log.filter(|_| is_installed || problem.is_none()) {
            Some(log) => log.backlog(&watched, connection, last.map(|last| &last.place))?,
            None => [None; 2],
        };
        Ok(CaptureStatus {
            pending_entries: (*self == Capture::Trigger && problem.is_none())
                .then(|| trigger::pending(&watched, connection))
                .transpose()?,
            name: is_installed.then_some(watched.name),
            has_position: last.is_some(),
            problem,
            lag_bytes,
            held_bytes,
        })
    }

    fn dismantling(
        &self,
        connection: &mut dyn Connection,
        schema: &str,
        name: &str,
    ) -> Result<Vec<String>> {
        match (self, watcher_of(connection.backend())?.log()) {
            (Capture::Trigger, _) => trigger::removal(connection, schema, name),
            (Capture::Log, Some(log)) => log.removal(connection, name),
            _ => Ok(Vec::new()),
        }
    }

    fn is_one_transaction(&self, from: &Address) -> bool {
        *self == Capture::Trigger && !from.backend.traits().commits_definitions
    }

    /// Returns the statements as a script has them.
    fn carry_out(
        &self,
        from: &Address,
        connection: &mut dyn Connection,
        statements: Vec<String>,
        runs: bool,
        patience: &Patience,
    ) -> Result<Vec<String>> {
        let (what, is_one) =
            (format!("a lock on {from}"), self.is_one_transaction(from) && !statements.is_empty());
        if runs && is_one {
            patience.persist(&what, |tries| {
                connection.begin_writes(tries)?;
                let outcome =
                    statements.iter().try_for_each(|sql| connection.execute(sql).map(drop));
                outcome
                    .and_then(|()| connection.commit())
                    .or_else(|cause| connection.undo_writes().and(Err(cause)))
            })?;
        } else if runs {
            statements.iter().try_for_each(|sql| {
                patience.persist(&what, |_| connection.execute(sql).map(drop))
            })?;
        }
        let [begin, commit] = ["BEGIN", "COMMIT"].map(|sql| is_one.then(|| sql.to_string()));
        Ok(begin.into_iter().chain(statements).chain(commit).collect())
    }
}

impl Watched {
    pub(super) fn check_installed(&self, connection: &mut dyn Connection) -> Result<()> {
        match self.log() {
            _ if self.method == Capture::Trigger => trigger::check(self, connection),
            Some(log) => log.check(self, connection),
            None => Ok(()),
        }
    }
}
