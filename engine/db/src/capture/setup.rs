//! Installing a capture on a source, looking at it, and removing it.

use std::sync::Arc;

use serde::Serialize;
use tabdelta_core::Progress;

use super::position::Position;
use super::{Capture, Watched, binlog, installed_name, slot, trigger};
use crate::address::Address;
use crate::connection::{Access, Connection, connect};
use crate::dialect::Dialect;
use crate::error::Result;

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
    fn installs(&self, dialect: Dialect) -> bool {
        matches!((self, dialect), (Capture::Trigger, _) | (Capture::Log, Dialect::Postgres))
    }

    /// The statements that make it work, which are none if it does. With `runs`, they are run too.
    pub fn install(
        &self,
        pair: [&Address; 2],
        key: &[String],
        runs: bool,
        progress: &Arc<Progress>,
    ) -> Result<Vec<String>> {
        let (watched, mut connection) = Watched::open(
            pair,
            self,
            key,
            if runs { Access::Write } else { Access::Read },
            progress,
        )?;
        let connection = &mut *connection;
        let creation = match watched.check_installed(connection) {
            Err(_) if *self == Capture::Trigger => trigger::creation(&watched, connection)?,
            Err(_) if self.installs(watched.dialect()) => slot::creation(&watched, connection)?,
            checked => return checked.map(|()| Vec::new()),
        };
        let statements =
            [self.dismantling(connection, &watched.table.schema, &watched.name)?, creation]
                .concat();
        self.carry_out(connection, statements, runs).inspect_err(|_| {
            // Half an installation would burden the source, and serve nobody.
            let _ = connection.execute("ROLLBACK");
            if watched.dialect() == Dialect::MySql || *self == Capture::Log {
                let _ = self
                    .dismantling(connection, &watched.table.schema, &watched.name)
                    .and_then(|undo| self.carry_out(connection, undo, true));
            }
        })
    }

    /// The statements that remove what was installed, even if the table has gone. With `runs`, they are run too.
    pub fn remove(&self, pair @ [from, _]: [&Address; 2], runs: bool) -> Result<Vec<String>> {
        let mut connection = connect(from, if runs { Access::Write } else { Access::Read })?;
        let typed = from.table.as_ref().ok_or("name a table after #")?;
        let (default_schema, table) = connection.find_table(typed)?;
        let schema =
            table.map(|table| table.schema).or(typed.schema.clone()).unwrap_or(default_schema);
        let statements = self.dismantling(
            &mut *connection,
            &schema,
            &installed_name(pair, &schema, &typed.name),
        )?;
        self.carry_out(&mut *connection, statements, runs)
    }

    /// How it stands, for a target at this position.
    pub fn status(
        &self,
        pair: [&Address; 2],
        key: &[String],
        last: Option<&Position>,
        progress: &Arc<Progress>,
    ) -> Result<CaptureStatus> {
        let (watched, mut connection) = Watched::open(pair, self, key, Access::Read, progress)?;
        let (connection, dialect) = (&mut *connection, watched.dialect());
        let problem = watched.check_installed(connection).err().map(|problem| problem.to_string());
        let [lag_bytes, held_bytes] = match (self, dialect) {
            (Capture::Log, Dialect::Postgres) => slot::backlog(&watched, connection)?,
            (Capture::Log, _) if problem.is_none() => {
                binlog::backlog(connection, last.map(|last| &last.place))?
            }
            _ => [None; 2],
        };
        Ok(CaptureStatus {
            pending_entries: (*self == Capture::Trigger && problem.is_none())
                .then(|| trigger::pending(&watched, connection))
                .transpose()?,
            name: self.installs(dialect).then_some(watched.name),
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
        match self {
            Capture::Trigger => trigger::removal(connection, schema, name),
            _ if self.installs(connection.dialect()) => slot::removal(connection, name),
            _ => Ok(Vec::new()),
        }
    }

    fn carry_out(
        &self,
        connection: &mut dyn Connection,
        mut statements: Vec<String>,
        runs: bool,
    ) -> Result<Vec<String>> {
        // MySQL commits every definition, and a slot can't be made in a transaction that has written.
        if *self == Capture::Trigger
            && connection.dialect() != Dialect::MySql
            && !statements.is_empty()
        {
            statements.insert(
                0,
                if connection.dialect() == Dialect::Sqlite { "BEGIN IMMEDIATE" } else { "BEGIN" }
                    .into(),
            );
            statements.push("COMMIT".into());
        }
        statements.iter().filter(|_| runs).try_for_each(|sql| connection.execute(sql).map(drop))?;
        Ok(statements)
    }
}

impl Watched {
    pub(super) fn check_installed(&self, connection: &mut dyn Connection) -> Result<()> {
        match (&self.method, self.dialect()) {
            (Capture::Trigger, _) => trigger::check(self, connection),
            (Capture::Log, Dialect::Postgres) => slot::check(self, connection),
            (Capture::Log, _) => binlog::check(self, connection),
            _ => Ok(()),
        }
    }
}
