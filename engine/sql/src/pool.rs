//! Shares the memory of a query among its steps.
//!
//! In DataFusion's own pools a sort takes all that there is. It then fails, because the merge by which
//! it would spill needs memory too. Here the steps that can spill and those that can't each have a share.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::common::resources_err;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use tabdelta_core::Budget;

#[derive(Debug)]
pub(crate) struct Pool {
    budget: Budget,
    spillers: AtomicUsize,
    /// The bytes of the steps that can't spill, and of those that can.
    held: [AtomicUsize; 2],
}

impl Pool {
    pub fn new(budget: Budget) -> Pool {
        Pool { budget, spillers: AtomicUsize::new(0), held: Default::default() }
    }

    fn held_by(&self, reservation: &MemoryReservation) -> &AtomicUsize {
        &self.held[usize::from(reservation.consumer().can_spill())]
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "tabdelta"
    }

    fn register(&self, step: &MemoryConsumer) {
        self.spillers.fetch_add(step.can_spill().into(), Relaxed);
    }

    fn unregister(&self, step: &MemoryConsumer) {
        self.spillers.fetch_sub(step.can_spill().into(), Relaxed);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.held_by(reservation).fetch_add(bytes, Relaxed);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.held_by(reservation).fetch_sub(bytes, Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let (quarter, own) = (self.budget.bytes() / 4, reservation.size());
        let fits = match reservation.consumer().can_spill() {
            // A step that holds nothing has nothing to spill.
            true if own == 0 => bytes <= quarter,
            true => own + bytes <= self.budget.bytes() / 6 / self.spillers.load(Relaxed).max(1),
            false => self.held_by(reservation).load(Relaxed) + bytes <= quarter,
        };
        if !fits {
            return resources_err!("{} has used its share", reservation.consumer().name());
        }
        self.grow(reservation, bytes);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.held.iter().map(|bytes| bytes.load(Relaxed)).sum()
    }
}
