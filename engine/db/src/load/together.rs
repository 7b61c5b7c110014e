//! Writes the loads of one session in an order that their foreign keys allow.

use tabdelta_core::{Result, Stage};

use super::statements::Phase;
use super::{Load, Mode};

/// Parents gain their rows before their children do, and lose them last. A table that none of the
/// others refers to loses its rows first, which frees their unique values.
pub fn write_together(loads: &[Load<'_>]) -> Result<()> {
    if let [only] = loads {
        return only.run(|_| true);
    }
    let order = parents_first(loads);
    let deletes_first = |load: &Load<'_>| {
        let is_parent = |other: &Load<'_>| other.refers_to(load);
        load.target.options.mode == Mode::Reload || !loads.iter().any(is_parent)
    };
    let delete = |load: &&Load<'_>| {
        // By now, the children that were to go have gone.
        load.target.attempt(Stage::Load, || load.refuse_cascades(|_| true))?;
        load.run(|phase| phase == Phase::Delete)
    };
    order.iter().rev().filter(|load| deletes_first(load)).try_for_each(delete)?;
    order.iter().try_for_each(|load| load.run(|phase| phase != Phase::Delete))?;
    order.iter().rev().filter(|load| !deletes_first(load)).try_for_each(delete)
}

/// Tables in a cycle keep their order.
fn parents_first<'a, 'b>(loads: &'a [Load<'b>]) -> Vec<&'a Load<'b>> {
    let (mut waiting, mut order): (Vec<&Load<'_>>, _) = (loads.iter().collect(), Vec::new());
    while !waiting.is_empty() {
        let is_free = |load: &&Load<'_>| {
            !waiting.iter().any(|other| !std::ptr::eq(*other, *load) && load.refers_to(other))
        };
        order.push(waiting.remove(waiting.iter().position(is_free).unwrap_or(0)));
    }
    order
}

impl Load<'_> {
    fn refers_to(&self, parent: &Load<'_>) -> bool {
        let [child, parent] = [self.target, parent.target].map(|target| &target.table.sql);
        self.target.foreign_keys.iter().any(|key| key.child == *child && key.parent == *parent)
    }
}
