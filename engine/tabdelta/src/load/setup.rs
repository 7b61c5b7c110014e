//! What `tabdelta capture` does to a source.

use tabdelta_db::{Address, Capture, CaptureStatus, Position};

use super::destination;
use crate::runtime::Attempt;
use crate::{BoxError, Budget, Error, LoadOptions, Loader, Result, Runtime, Table};

/// The capture of one table for one target.
pub struct CaptureSetup {
    from: Address,
    loader: Loader,
    method: Capture,
    key: Vec<String>,
    runtime: Runtime,
}

impl CaptureSetup {
    /// Without a `key`, the source's primary key is taken.
    pub fn new(
        from: &Table<'_>,
        to: Table<'_>,
        method: Capture,
        key: Vec<String>,
        runtime: Runtime,
    ) -> Result<Self> {
        let from = from.address().filter(|from| from.has_table()).cloned();
        let from = from.ok_or(Error::InvalidOptions("--from must be a database's table".into()))?;
        Ok(CaptureSetup {
            from,
            loader: Loader::new(to, LoadOptions { create: true, ..LoadOptions::default() })?,
            method,
            key,
            runtime,
        })
    }

    /// Makes what the method needs on the source, or mends it. Returns the statements, which are none
    /// if all is in place. A dry run runs none of them.
    pub fn install(&self, is_dry_run: bool) -> Result<Vec<String>> {
        let installed = self.method.install(
            [&self.from, self.loader.to.database()],
            &self.key,
            !is_dry_run,
            &self.runtime.patience(),
        );
        installed.map_err(|cause| self.failed("install", cause))
    }

    /// Takes that away again.
    pub fn remove(&self, is_dry_run: bool) -> Result<Vec<String>> {
        self.method
            .remove([&self.from, self.loader.to.database()], !is_dry_run, &self.runtime.patience())
            .map_err(|cause| self.failed("remove", cause))
    }

    /// Whether it works, and how far behind the target is.
    pub fn status(&self) -> Result<CaptureStatus> {
        let mark = Attempt::run(&self.runtime, false, |attempt| {
            // A file that this makes is gone again with the destination.
            destination::open(&[&self.loader], false, attempt, Budget::default())?.targets()[0]
                .position()
        })?;
        let position = mark.as_deref().and_then(Position::parse);
        let status = self.method.status(
            [&self.from, self.loader.to.database()],
            &self.key,
            position.as_ref(),
            &self.runtime.patience(),
        );
        status.map_err(|cause| self.failed("inspect", cause))
    }

    fn failed(&self, verb: &str, cause: BoxError) -> Error {
        Error::InvalidOptions(format!("cannot {verb} the capture of {}: {cause}", self.from))
    }
}
