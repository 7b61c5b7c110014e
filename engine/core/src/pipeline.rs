//! Works on items in parallel and commits the results in order.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use crate::{Error, Result, catch_panic};

/// How many items, per thread, may be under way or waiting for their turn. It bounds memory.
const ITEMS_PER_THREAD: usize = 4;

/// Runs `work` on each item, on every thread of the current rayon pool.
///
/// Each thread starts with a state from `new_state`, and calls `between` after each item. `commit`
/// takes the results one at a time, in order. When it breaks, no item is started, but those under
/// way are still committed. Of several failing items, the earliest gives the error.
pub(crate) fn run_in_order<Item, State, Output: Send>(
    items: impl Iterator<Item = Result<Item>> + Send,
    new_state: impl Fn() -> State + Sync,
    work: impl Fn(&mut State, u32, Item) -> Result<Output> + Sync,
    commit: impl FnMut(Output) -> Result<ControlFlow<()>> + Send,
    between: impl Fn() -> Result<()> + Sync,
) -> Result<()> {
    let window = ITEMS_PER_THREAD * rayon::current_num_threads();
    let feed = Mutex::new((items.fuse(), 0u32));
    let queue = Mutex::new(Queue {
        commit,
        waiting: BTreeMap::new(),
        turn: 0,
        open: 0,
        stopped: false,
        error: None,
    });
    let moved = Condvar::new();
    let claim = || {
        let has_no_room = |queue: &mut Queue<_, _>| queue.open >= window && !queue.stopped;
        let mut queue =
            moved.wait_while(lock(&queue), has_no_room).unwrap_or_else(PoisonError::into_inner);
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
    let serve = || {
        let mut state = new_state();
        while let Some((number, item)) = claim() {
            let output = item.and_then(|item| work(&mut state, number, item));
            let proceed = lock(&queue).deliver(number, output);
            moved.notify_all();
            if proceed {
                between()?;
            }
        }
        Ok(())
    };
    rayon::broadcast(|_| {
        let ended = catch_panic(serve).unwrap_or_else(|panic| Err(Error::Internal(panic)));
        let mut queue = lock(&queue);
        queue.stopped = true;
        queue.error = queue.error.take().or(ended.err());
        moved.notify_all();
    });
    lock(&queue).error.take().map_or(Ok(()), Err)
}

struct Queue<Commit, Output> {
    commit: Commit,
    waiting: BTreeMap<u32, Result<Output>>,
    /// The item to commit next.
    turn: u32,
    /// Items claimed and not yet committed.
    open: usize,
    stopped: bool,
    error: Option<Error>,
}

impl<Commit: FnMut(Output) -> Result<ControlFlow<()>>, Output> Queue<Commit, Output> {
    /// Returns whether all is well so far.
    fn deliver(&mut self, number: u32, output: Result<Output>) -> bool {
        self.stopped |= output.is_err();
        self.waiting.insert(number, output);
        while self.error.is_none()
            && let Some(output) = self.waiting.remove(&self.turn)
        {
            self.turn += 1;
            self.open -= 1;
            match output.and_then(&mut self.commit) {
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

    fn run(work: impl Fn(u32) -> Result<u32> + Sync + Send) -> (Vec<u32>, Result<()>) {
        let mut seen = Vec::new();
        let commit = |item| {
            seen.push(item);
            Ok(ControlFlow::Continue(()))
        };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
        let ended = pool.install(|| {
            run_in_order((0..500).map(Ok), || (), |_, _, item| work(item), commit, || Ok(()))
        });
        (seen, ended)
    }

    #[test]
    fn the_earliest_error_wins_after_all_before_it_is_committed() {
        let (seen, ended) = run(|item| match item {
            ..300 => Ok(item),
            _ => Err(Error::InvalidOptions(item.to_string())),
        });
        assert_eq!(seen, (0..300).collect::<Vec<_>>());
        assert_eq!(ended.unwrap_err().to_string(), "300");
    }

    #[test]
    fn a_panic_stops_every_thread() {
        let (_, ended) = run(|item| if item == 7 { panic!("seven") } else { Ok(item) });
        assert!(matches!(ended, Err(Error::Internal(message)) if message == "seven"));
    }
}
