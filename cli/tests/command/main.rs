//! The built command, as a shell sees it.

#[cfg(feature = "db")]
mod databases;
mod diff;
mod memory;
mod support;
mod trouble;
