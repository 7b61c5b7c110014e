//! The asynchronous driver, run on the calling thread.
//!
//! The driver's own blocking client enters its runtime once for each row of a COPY, which costs
//! more than decoding the row.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, SinkExt, TryStreamExt};
use postgres_openssl::MakeTlsConnector;
use tokio::runtime::Runtime;
use tokio_postgres::{Config, Error, SimpleQueryMessage, Statement};

use super::explain;
use crate::Result;

pub(super) struct Client {
    // Fields are dropped in order, and the link says goodbye only once the driver has gone.
    driver: tokio_postgres::Client,
    link: Link,
    /// Whether the server keeps text as we send it.
    pub stores_utf8: bool,
}

/// The socket's side of the driver, which moves only while it is polled.
struct Link {
    traffic: Option<BoxFuture<'static, Result<(), Error>>>,
    /// Why the traffic has ended. A request only learns that it has.
    failure: Option<Error>,
    runtime: Runtime,
}

impl Link {
    fn drive<T>(&mut self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let mut work = pin!(work);
        let outcome = self.runtime.block_on(poll_fn(|context| {
            if let Some(Poll::Ready(ended)) = self.traffic.as_mut().map(|it| it.poll_unpin(context))
            {
                (self.traffic, self.failure) = (None, ended.err());
            }
            work.as_mut().poll(context)
        }));
        outcome.map_err(|error| self.failure.take_if(|_| error.is_closed()).unwrap_or(error))
    }
}

impl Drop for Link {
    /// One poll sends the goodbye, and never waits for the rest of a read that was given up.
    fn drop(&mut self) {
        let _ = self.drive(async { Ok(()) });
    }
}

impl Client {
    pub fn connect(
        config: &Config,
        tls: MakeTlsConnector,
    ) -> std::io::Result<Result<Client, Error>> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(runtime.block_on(config.connect(tls)).map(|(driver, traffic)| Client {
            driver,
            stores_utf8: traffic.parameter("server_encoding") == Some("UTF8"),
            link: Link { traffic: Some(traffic.boxed()), failure: None, runtime },
        }))
    }

    /// Runs any number of statements in one exchange.
    pub fn run(&mut self, statements: &str) -> Result<Vec<SimpleQueryMessage>, Error> {
        self.link.drive(self.driver.simple_query(statements))
    }

    /// Runs a statement, and fails if the text holds several.
    pub fn run_one(&mut self, statement: &str) -> Result<(), Error> {
        self.link.drive(self.driver.query_typed(statement, &[])).map(drop)
    }

    pub fn prepare(&mut self, statement: &str) -> Result<Statement, Error> {
        self.link.drive(self.driver.prepare(statement))
    }

    /// Gives `take` each piece of a COPY's output.
    pub fn copy_out(
        &mut self,
        statement: &str,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let copying = async {
            let mut pieces = pin!(self.driver.copy_out(statement).await?);
            while let Some(piece) = pieces.try_next().await? {
                if let Err(cause) = take(&piece) {
                    return Ok(Err(cause));
                }
            }
            Ok(Ok(()))
        };
        self.link.drive(copying).map_err(explain)?
    }

    /// Returns the number of rows that the server has taken.
    pub fn copy_in(
        &mut self,
        statement: &str,
        pieces: impl Iterator<Item = Vec<u8>>,
    ) -> Result<u64> {
        let copying = async {
            let mut sink = pin!(self.driver.copy_in(statement).await?);
            for piece in pieces {
                sink.send(Bytes::from(piece)).await?;
            }
            sink.finish().await
        };
        self.link.drive(copying).map_err(explain)
    }
}
