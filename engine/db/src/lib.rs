//! Databases for tabdelta: PostgreSQL, MySQL or MariaDB, and SQLite.
//!
//! An [`Address`] names a table or a query, and a [`DatabaseSource`] reads it from one snapshot.
//! A [`Session`] holds a target's lock and its transaction. A [`Load`] stages changes in it, checks
//! them, and writes them, phase by phase. A [`Capture`] narrows a source to the keys that have moved.

mod address;
mod builder;
mod capture;
mod column;
mod connection;
mod datum;
mod deadline;
mod dialect;
mod error;
mod load;
mod mysql;
mod postgres;
mod schema;
mod source;
mod sqlite;
mod tab_separated;

pub use address::Address;
pub use capture::{Capture, CaptureStatus, Captured, Consumption, Moved, Position, Prepared};
pub use column::{AsText, Misfit};
pub use error::Refusal;
pub use load::{
    Changes, Load, LoadOptions, Locked, MaxDeletes, Mode, Session, Target, write_together,
};
pub use schema::{Listed, Snapshot, list_tables};
pub use source::{DatabaseSource, ReadOptions};
pub use sqlite::share_process_with_another_sqlite;
