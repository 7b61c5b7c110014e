//! Works on items in parallel and commits their results in order.

use std::collections::{BTreeMap, VecDeque};
use std::ops::ControlFlow;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use crate::{Error, Result, catch_panic};

/// How many items, per worker, may be under way or waiting for their turn.
const ITEMS_PER_WORKER: usize = 4;

/// Hands on one result of an item, with the bytes that it holds.
pub(crate) type Emit<'a, Output> = &'a mut dyn FnMut(Output, usize) -> Result<()>;

/// How much of the machine a pass may take.
#[derive(Clone, Copy)]
pub(crate) struct Pipeline {
    pub workers: usize,
    /// The most bytes of results that wait for earlier items. Past it, their workers wait too.
    pub waiting_bytes: usize,
}

impl Pipeline {
    /// Runs `work` on each item, on threads of the current rayon pool.
    ///
    /// Each worker starts with a state from `new_state`, and calls `between` after each result.
    /// `commit` takes the results one at a time, in order. When it breaks, no item is started, but
    /// those under way are still committed. Of several failing items, the earliest gives the error.
    pub fn run<Item, State, Output: Send>(
        self,
        items: impl Iterator<Item = Result<Item>> + Send,
        new_state: impl Fn() -> State + Sync,
        work: impl Fn(&mut State, u32, Item, Emit<'_, Output>) -> Result<()> + Sync,
        commit: impl FnMut(Output) -> Result<ControlFlow<()>> + Send,
        between: impl Fn() -> Result<()> + Sync,
    ) -> Result<()> {
        let feed = Mutex::new((items.fuse(), 0u32));
        let queue = Mutex::new(Queue {
            commit,
            waiting: BTreeMap::new(),
            bytes: 0,
            turn: 0,
            open: 0,
            stopped: false,
            error: None,
        });
        let moved = Condvar::new();
        let wait_while = |is_blocked: &dyn Fn(&Queue<_, _>) -> bool| {
            moved
                .wait_while(lock(&queue), |queue| is_blocked(queue))
                .unwrap_or_else(PoisonError::into_inner)
        };
        let claim = || {
            let mut queue = wait_while(&|queue| {
                queue.open >= ITEMS_PER_WORKER * self.workers && !queue.stopped
            });
            if queue.stopped {
                return None;
            }
            queue.open += 1;
            drop(queue);
            let (items, next) = &mut *lock(&feed);
            let item = items.next()?;
            *next += 1;
            Some((*next - 1, item))
        };
        let deliver = |number, piece: Piece<Output>, bytes| {
            let frees_room = matches!(piece, Piece::End(_));
            let has_no_room =
                |queue: &Queue<_, _>| bytes > 0 && queue.bytes + bytes > self.waiting_bytes;
            let is_well = wait_while(&|queue| {
                queue.turn != number && queue.error.is_none() && has_no_room(queue)
            })
            .deliver(number, piece, bytes);
            // Waking is a system call, and only an item's end or an error can unblock anyone.
            if frees_room || !is_well {
                moved.notify_all();
            }
            // The error that stopped the pass is the one that is reported.
            if is_well { between() } else { Err(Error::Cancelled) }
        };
        let serve = || {
            let mut state = new_state();
            while let Some((number, item)) = claim() {
                let mut emit = |output, bytes| deliver(number, Piece::Result(output), bytes);
                let ended = item.and_then(|item| work(&mut state, number, item, &mut emit));
                deliver(number, Piece::End(ended), 0)?;
            }
            Ok(())
        };
        rayon::broadcast(|thread| {
            if thread.index() < self.workers {
                let ended = catch_panic(serve).unwrap_or_else(|panic| Err(Error::Internal(panic)));
                let mut queue = lock(&queue);
                queue.stopped = true;
                queue.error = queue.error.take().or(ended.err());
                moved.notify_all();
            }
        });
        lock(&queue).error.take().map_or(Ok(()), Err)
    }
}

enum Piece<Output> {
    Result(Output),
    End(Result<()>),
}

struct Queue<Commit, Output> {
    commit: Commit,
    waiting: BTreeMap<u32, VecDeque<(Piece<Output>, usize)>>,
    bytes: usize,
    /// The item whose results are being committed.
    turn: u32,
    /// Items claimed and not yet committed.
    open: usize,
    stopped: bool,
    error: Option<Error>,
}

impl<Commit: FnMut(Output) -> Result<ControlFlow<()>>, Output> Queue<Commit, Output> {
    /// Returns whether all is well so far.
    fn deliver(&mut self, number: u32, piece: Piece<Output>, bytes: usize) -> bool {
        self.stopped |= matches!(piece, Piece::End(Err(_)));
        self.waiting.entry(number).or_default().push_back((piece, bytes));
        self.bytes += bytes;
        while self.error.is_none()
            && let Some((piece, bytes)) =
                self.waiting.get_mut(&self.turn).and_then(VecDeque::pop_front)
        {
            self.bytes -= bytes;
            let outcome = match piece {
                Piece::Result(output) => (self.commit)(output),
                Piece::End(ended) => {
                    self.waiting.remove(&self.turn);
                    (self.turn, self.open) = (self.turn + 1, self.open - 1);
                    ended.map(ControlFlow::Continue)
                }
            };
            match outcome {
                Ok(flow) => self.stopped |= flow.is_break(),
                Err(error) => (self.stopped, self.error) = (true, Some(error)),
            }
        }
        self.error.is_none()
    }
}

/// A poisoned lock means that another thread panicked, and that thread reports it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each item yields its result twice, with room for only three results to wait.
    fn run(work: impl Fn(u32) -> Result<u32> + Sync + Send) -> (Vec<u32>, Result<()>) {
        let mut seen = Vec::new();
        let commit = |item| {
            seen.push(item);
            Ok(ControlFlow::Continue(()))
        };
        let twice = |_: &mut (), _, item, emit: Emit<'_, u32>| {
            (0..2).try_for_each(|_| emit(work(item)?, 1))
        };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
        let ended = pool.install(|| {
            Pipeline { workers: 5, waiting_bytes: 3 }.run(
                (0..500).map(Ok),
                || (),
                twice,
                commit,
                || Ok(()),
            )
        });
        (seen, ended)
    }

    #[test]
    fn the_earliest_error_wins_after_all_before_it_is_committed() {
        let (seen, ended) = run(|item| match item {
            ..300 => Ok(item),
            _ => Err(Error::InvalidOptions(item.to_string())),
        });
        assert_eq!(seen, (0..600).map(|n| n / 2).collect::<Vec<_>>());
        assert_eq!(ended.unwrap_err().to_string(), "300");
    }

    #[test]
    fn a_panic_stops_every_thread() {
        let (_, ended) = run(|item| if item == 7 { panic!("seven") } else { Ok(item) });
        assert!(matches!(ended, Err(Error::Internal(message)) if message == "seven"));
    }
}
