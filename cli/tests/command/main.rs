//! The built command, as a shell sees it.

mod diff;
mod support;
mod trouble;
