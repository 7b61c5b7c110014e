//! Works on items in parallel and commits their results in order.

use std::collections::{BTreeMap, VecDeque};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use crate::{Budget, Error, Result, catch_panic};

/// How many items, per worker, may be under way or waiting for their turn.
const ITEMS_PER_WORKER: usize = 4;

/// Hands on one result of an item, with the bytes that it holds.
pub type Emit<'a, Output> = &'a mut dyn FnMut(Output, usize) -> Result<()>;

/// How much of the machine a pass may take.
#[derive(Clone, Copy)]
pub struct Pipeline {
    /// The most threads.
    pub workers: usize,
    /// The most bytes of results that wait for earlier items. Past it, their workers wait too.
    pub waiting_bytes: usize,
}

impl Pipeline {
    /// For a pass in which each thread holds readers of this size.
    pub fn within(budget: Budget, reader_bytes: usize) -> Self {
        Pipeline { workers: budget.workers(reader_bytes), waiting_bytes: budget.buffer() }
    }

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
        let (feed, commit) = (Mutex::new((items.fuse(), 0u32)), Mutex::new(commit));
        let queue = Monitor::new(Queue {
            waiting: BTreeMap::new(),
            bytes: 0,
            turn: 0,
            open: 0,
            is_committing: false,
            stopped: false,
            error: None,
        });
        let claim = || {
            let mut queue = queue.wait_while(queue.lock(), |queue| {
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
            let mut held = queue.wait_while(queue.lock(), |queue| {
                let has_room = bytes == 0 || queue.bytes + bytes <= self.waiting_bytes;
                !has_room && queue.error.is_none() && (queue.turn != number || queue.is_committing)
            });
            held.stopped |= matches!(piece, Piece::End(Err(_)));
            held.waiting.entry(number).or_default().push_back((piece, bytes));
            held.bytes += bytes;
            // One thread commits whatever is due, while the others leave their results and go on.
            while let Some((piece, bytes)) = held.take_due() {
                drop(held);
                let outcome = match piece {
                    Piece::Result(output) => lock(&commit)(output),
                    Piece::End(ended) => ended.map(ControlFlow::Continue),
                };
                held = queue.lock();
                held.settle(outcome, bytes);
                queue.wake();
            }
            let is_well = held.error.is_none();
            drop(held);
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
        on_workers(self.workers, serve, |ended| {
            let mut held = queue.lock();
            held.stopped = true;
            held.error = held.error.take().or(ended.err());
            queue.wake();
        });
        queue.lock().error.take().map_or(Ok(()), Err)
    }
}

enum Piece<Output> {
    Result(Output),
    End(Result<()>),
}

struct Queue<Output> {
    waiting: BTreeMap<u32, VecDeque<(Piece<Output>, usize)>>,
    bytes: usize,
    /// The item whose results are being committed.
    turn: u32,
    /// Items claimed and not yet committed.
    open: usize,
    is_committing: bool,
    stopped: bool,
    error: Option<Error>,
}

impl<Output> Queue<Output> {
    /// The next piece in order, if it is there and nobody is committing. `settle` must follow.
    fn take_due(&mut self) -> Option<(Piece<Output>, usize)> {
        let is_free = !self.is_committing && self.error.is_none();
        let due = self.waiting.get_mut(&self.turn).filter(|_| is_free)?.pop_front()?;
        if matches!(due.0, Piece::End(_)) {
            self.waiting.remove(&self.turn);
            (self.turn, self.open) = (self.turn + 1, self.open - 1);
        }
        self.is_committing = true;
        Some(due)
    }

    fn settle(&mut self, outcome: Result<ControlFlow<()>>, bytes: usize) {
        (self.is_committing, self.bytes) = (false, self.bytes - bytes);
        match outcome {
            Ok(flow) => self.stopped |= flow.is_break(),
            Err(error) => (self.stopped, self.error) = (true, self.error.take().or(Some(error))),
        }
    }
}

/// Runs `serve` on some threads of the current rayon pool, and then `end` with how it ended there.
pub(crate) fn on_workers(
    workers: usize,
    serve: impl Fn() -> Result<()> + Sync,
    end: impl Fn(Result<()>) + Sync,
) {
    rayon::broadcast(|thread| {
        if thread.index() < workers {
            end(catch_panic(&serve).unwrap_or_else(|panic| Err(Error::Internal(panic))));
        }
    });
}

/// State that threads wait on.
pub(crate) struct Monitor<T> {
    state: Mutex<T>,
    moved: Condvar,
    /// It changes only under the lock.
    sleepers: AtomicUsize,
}

impl<T> Monitor<T> {
    pub fn new(state: T) -> Self {
        Monitor { state: Mutex::new(state), moved: Condvar::new(), sleepers: AtomicUsize::new(0) }
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        lock(&self.state)
    }

    pub fn wait_while<'a>(
        &self,
        held: MutexGuard<'a, T>,
        is_blocked: impl FnMut(&mut T) -> bool,
    ) -> MutexGuard<'a, T> {
        self.sleepers.fetch_add(1, Relaxed);
        let held = self.moved.wait_while(held, is_blocked).unwrap_or_else(PoisonError::into_inner);
        self.sleepers.fetch_sub(1, Relaxed);
        held
    }

    /// Call it under the lock. Waking is a system call, so it is left out while nobody sleeps.
    pub fn wake(&self) {
        if self.sleepers.load(Relaxed) > 0 {
            self.moved.notify_all();
        }
    }

    /// As `wake`, where any one sleeper will do.
    pub fn wake_one(&self) {
        if self.sleepers.load(Relaxed) > 0 {
            self.moved.notify_one();
        }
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
