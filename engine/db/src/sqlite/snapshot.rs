//! One state of a file, on one connection or several.
//!
//! SQLite can't hand a snapshot to another connection. But two that begin to read with no commit in
//! between see the same state, and a third that looks before and after can tell whether there was one.

use super::BACKEND;
use super::session::Session;
use crate::Result;
use crate::catalog::Relation;
use crate::connection::{Access, Connection, Ranges, texts};

/// A range has at least this many rowids, and this much of the file.
const ROWS_PER_RANGE: i128 = 16_384;
const BYTES_PER_RANGE: i128 = 2 << 20;

/// A connection outside any transaction, and the version of the data that it last saw.
pub(super) struct Lookout {
    session: Session,
    version: Option<String>,
}

fn data_version(connection: &mut dyn Connection) -> Result<Option<String>> {
    connection.value("PRAGMA data_version")
}

/// The first read fixes the state of the whole file.
fn begin(session: &mut Session) -> Result<()> {
    session.execute("BEGIN")?;
    session.query("SELECT 1 FROM sqlite_schema LIMIT 1").map(drop)
}

fn file_bytes(connection: &mut dyn Connection) -> Result<i128> {
    let size = connection
        .value("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")?;
    Ok(size.unwrap_or_default().parse()?)
}

pub(super) fn hold(session: &mut Session) -> Result<()> {
    if file_bytes(session)? >= 2 * BYTES_PER_RANGE {
        let mut other = Session::open(&session.address, Access::Read)?;
        let version = data_version(&mut other)?;
        session.lookout = Some(Lookout { session: other, version }.into());
    }
    begin(session)
}

/// Cuts a table's rowids into ranges, and opens connections to share them.
pub(super) fn share(session: &mut Session, table: &Relation, connections: usize) -> Result<Ranges> {
    let is_free = |name: &&str| table.columns.iter().all(|it| !it.name.eq_ignore_ascii_case(name));
    let rowid = ["rowid", "_rowid_", "oid"].into_iter().find(is_free);
    let has_rowids = format!(
        "pragma_table_list({}) WHERE schema = 'main' AND type = 'table' AND NOT wr",
        BACKEND.text(&table.name)
    );
    let Some(rowid) = rowid.filter(|_| connections > 1 && session.lookout.is_some()) else {
        return Ok(Ranges::default());
    };
    if !<dyn Connection>::any(session, &has_rowids)? {
        return Ok(Ranges::default());
    }
    let ends = ["min", "max"].map(|end| format!("(SELECT {end}({rowid}) FROM {})", table.sql));
    let ends = session.query(&format!("SELECT {}", ends.join(", ")))?;
    let [least, greatest] = texts(ends.concat()).map(|end| end.parse::<i128>().unwrap_or(0));
    let span = greatest - least;
    let ranges = (span / ROWS_PER_RANGE).min(file_bytes(session)? / BYTES_PER_RANGE);
    let helper = |_| -> Result<Box<dyn Connection>> {
        let mut helper = Session::open(&session.address, Access::Read)?;
        begin(&mut helper).map(|()| Box::new(helper) as _)
    };
    let mut helpers: Vec<_> =
        (1..connections.min(ranges as usize)).map(helper).map_while(Result::ok).collect();
    let is_same_state = session.lookout.as_mut().is_some_and(|lookout| {
        data_version(&mut lookout.session).is_ok_and(|version| version == lookout.version)
    });
    helpers.retain(|_| is_same_state);
    let bound = |range: i128| (least + span * range / ranges).to_string();
    Ok(Ranges::between(helpers, &format!("t.{rowid}"), (1..ranges).map(bound)))
}
