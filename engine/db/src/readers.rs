//! Threads that each read on one connection, and the order in which their batches are taken.
//!
//! A table's ranges are dealt to the connections in turn, and taken from them in turn. So its rows
//! arrive in the table's own order, which lets the engine read two tables in step.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

use arrow_array::RecordBatch;
use tabdelta_core::{Progress, catch_panic};

use crate::Result;
use crate::batcher::BATCH_BYTES;
use crate::connection::{Select, SharedConnection};

/// How many usual batches a connection may read ahead. Beside others, it must hold a whole range.
const READ_AHEAD_ALONE: usize = 6;
const READ_AHEAD: usize = 32;

/// How often the wait for a batch looks for a cancellation.
const POLL: Duration = Duration::from_millis(50);

/// A connection, and what it selects from, one after another.
pub(crate) type Share = (SharedConnection, Vec<String>);

enum Message {
    Rows(RecordBatch),
    /// A large batch is followed by one of these for each further place that it takes.
    Ballast,
    RangeEnd,
    End(Result<()>),
}

/// One pass over a table.
pub(crate) struct Readers {
    /// The first has its turn.
    queue: VecDeque<Receiver<Message>>,
    taken_in_turn: usize,
}

impl Readers {
    /// Reads the columns of `select` from each share.
    pub fn start(shares: &[Share], select: &Select) -> Result<Readers> {
        let room = if shares.len() > 1 { READ_AHEAD } else { READ_AHEAD_ALONE };
        let start = |share: &Share| read_aside(share.clone(), select.clone(), room);
        Ok(Readers { queue: shares.iter().map(start).collect::<Result<_>>()?, taken_in_turn: 0 })
    }

    /// The batches come in the same order on every run.
    pub fn next_batch(&mut self, progress: &Progress) -> Result<Option<RecordBatch>> {
        while let Some(reader) = self.queue.front() {
            let message = match reader.recv_timeout(POLL) {
                Ok(message) => message,
                Err(RecvTimeoutError::Disconnected) => {
                    Message::End(Err("the read stopped before its end".into()))
                }
                Err(RecvTimeoutError::Timeout) => {
                    progress.check()?;
                    continue;
                }
            };
            self.taken_in_turn += 1;
            if let Message::End(ended) = message {
                self.queue.pop_front();
                self.taken_in_turn = 0;
                ended.inspect_err(|_| self.queue.clear())?;
                continue;
            }
            // Staying with a longer range would leave the other connections idle.
            if matches!(message, Message::RangeEnd) || self.taken_in_turn >= READ_AHEAD {
                self.queue.rotate_left(1);
                self.taken_in_turn = 0;
            }
            if let Message::Rows(batch) = message {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }
}

/// The thread is not joined, so that a failed job never waits for a slow server.
fn read_aside(
    (connection, froms): Share,
    select: Select,
    room: usize,
) -> Result<Receiver<Message>> {
    let (sender, receiver) = sync_channel(room);
    std::thread::Builder::new().spawn(move || {
        let send = |message| -> Result<()> {
            Ok(sender.send(message).map_err(|_| "nobody is listening")?)
        };
        let mut emit = |batch: RecordBatch| {
            let places = batch.get_array_memory_size() / (2 * BATCH_BYTES);
            send(Message::Rows(batch))?;
            (0..2 * places).try_for_each(|_| send(Message::Ballast))
        };
        let ended = catch_panic(|| {
            let mut connection = connection.lock();
            froms.into_iter().try_for_each(|from| {
                connection.read(&Select { from, ..select.clone() }, &mut emit)?;
                send(Message::RangeEnd)
            })
        });
        // The owner may now close the connection, which frees a file for its writer.
        drop(connection);
        let _ = send(Message::End(ended.unwrap_or_else(|panic| Err(panic.into()))));
    })?;
    Ok(receiver)
}
