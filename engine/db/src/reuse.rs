//! Connections that one table of a job leaves for the next. A login, with the server's first look at
//! its catalog, costs more than all the rest of a small load.

use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::Result;
use crate::address::Address;

/// After this, a change to a role's or a database's settings has reached us.
const LONGEST_LIFE: Duration = Duration::from_secs(60);

struct Idle {
    address: Address,
    opened: Instant,
    connection: Box<dyn Any + Send>,
}

/// How many [`Reuse`]s there are, and the connections that wait.
static SHELF: Mutex<(usize, Vec<Idle>)> = Mutex::new((0, Vec::new()));

fn shelf() -> MutexGuard<'static, (usize, Vec<Idle>)> {
    SHELF.lock().unwrap_or_else(PoisonError::into_inner)
}

/// While one of these lives, a connection that has served is kept for the next use.
pub struct Reuse(());

impl Reuse {
    /// Starts keeping them.
    pub fn start() -> Reuse {
        shelf().0 += 1;
        Reuse(())
    }
}

impl Drop for Reuse {
    fn drop(&mut self) {
        let mut shelf = shelf();
        shelf.0 -= 1;
        if shelf.0 == 0 {
            shelf.1.clear();
        }
    }
}

/// A driver's connection that can serve again.
pub(crate) trait Reusable: Any + Send {
    /// Lets go of all that it holds, and returns whether that worked.
    fn release(&mut self) -> bool;
}

/// A connection that goes on the shelf when it is dropped.
pub(crate) struct Lent<T: Reusable> {
    /// Only `Drop` takes it.
    connection: Option<T>,
    address: Address,
    opened: Instant,
    /// Whether it has no state that `release` would leave behind.
    pub is_clean: bool,
}

fn is_same_login(a: &Address, b: &Address) -> bool {
    a.is_same_database(b) && (&a.password, &a.parameters) == (&b.password, &b.parameters)
}

impl<T: Reusable> Lent<T> {
    pub fn new(address: &Address, connection: T) -> Self {
        Lent {
            connection: Some(connection),
            address: address.clone(),
            opened: Instant::now(),
            is_clean: true,
        }
    }

    /// One from the shelf on which `start` succeeds, or else one that `open` makes.
    pub fn take(
        address: &Address,
        start: impl FnOnce(&mut T) -> bool,
        open: impl FnOnce() -> Result<T>,
    ) -> Result<Self> {
        let idle = {
            let all = &mut shelf().1;
            all.retain(|idle| idle.opened.elapsed() < LONGEST_LIFE);
            all.iter()
                .rposition(|idle| is_same_login(&idle.address, address))
                .map(|at| all.remove(at))
        };
        if let Some(Idle { address, opened, connection }) = idle
            && let Ok(mut connection) = connection.downcast::<T>()
        {
            if start(&mut connection) {
                return Ok(Lent { connection: Some(*connection), address, opened, is_clean: true });
            }
            // Its server has gone, and the others would tie the next login to that one.
            shelf().1.retain(|idle| !is_same_login(&idle.address, &address));
        }
        Ok(Lent::new(address, open()?))
    }
}

impl<T: Reusable> Drop for Lent<T> {
    fn drop(&mut self) {
        let is_wanted = self.is_clean && !std::thread::panicking() && shelf().0 > 0;
        if let Some(mut connection) = self.connection.take()
            && is_wanted
            && connection.release()
            && let (1.., all) = &mut *shelf()
        {
            all.push(Idle {
                address: self.address.clone(),
                opened: self.opened,
                connection: Box::new(connection),
            });
        }
    }
}

impl<T: Reusable> Deref for Lent<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.connection.as_ref().expect("it is there until the drop")
    }
}

impl<T: Reusable> DerefMut for Lent<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.connection.as_mut().expect("it is there until the drop")
    }
}
