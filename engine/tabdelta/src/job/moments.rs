//! Which entries of a job read a database at one moment, so that the tables that they stage agree.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tabdelta_db::{Address, SharedLog, SharedMoment};

use super::entry::Entry;
use super::order;
use crate::load::Shared;
use crate::{Budget, Progress, Table};

/// For each entry, what it shares with others. Entries that read one database share a moment, or a
/// reading of its log, if they wait for the same loads that could change what they read, which is usually none.
pub(super) fn plan(
    entries: &[Entry],
    waits: &[BTreeSet<usize>],
    budget: Budget,
    progress: &Progress,
) -> Vec<Shared> {
    let (mut readers, mut reaches) =
        (BTreeMap::<_, Vec<(usize, &Address)>>::new(), Reaches::default());
    let mut followers = BTreeMap::<_, Vec<usize>>::new();
    for (at, entry) in entries.iter().enumerate() {
        let inputs: Vec<&Address> =
            entry.inputs().into_iter().flat_map(Table::inputs).filter_map(Table::address).collect();
        let mut group_of = |input: &Address| {
            let mut writers = order::earlier(waits, at);
            writers.retain(|&other| {
                let mut own = inputs.iter().filter(|own| own.is_same_database(input));
                entries[other]
                    .target()
                    .is_some_and(|target| own.any(|own| reaches.overlap(target, own, progress)))
            });
            (input.database_identity().to_string(), writers)
        };
        if let Some(tap) = entry.tap() {
            followers.entry(group_of(tap.source())).or_default().push(at);
        }
        for &input in inputs.iter().filter(|input| input.shares_snapshots() && !entry.has_capture())
        {
            readers.entry(group_of(input)).or_default().push((at, input));
        }
    }
    let mut shared = vec![Shared::default(); entries.len()];
    for followers in followers.into_values() {
        let taps = followers.iter().filter_map(|&at| entries[at].tap().cloned());
        let log = Arc::new(SharedLog::new(taps.collect(), budget));
        followers.iter().for_each(|&at| shared[at].log = Some(log.clone()));
    }
    for readers in readers.into_values().filter(|readers| readers.len() > 1) {
        let targets: BTreeSet<String> =
            readers.iter().filter_map(|&(at, _)| entries[at].target_identity()).collect();
        let moment = Arc::new(SharedMoment::new(
            readers[0].1,
            (!targets.is_empty()).then(|| format!("{targets:?}")),
        ));
        readers.iter().for_each(|&(at, _)| shared[at].moments.push(moment.clone()));
    }
    shared
}

/// What the servers have said so far.
#[derive(Default)]
struct Reaches {
    databases: BTreeMap<String, Option<String>>,
    tables: BTreeMap<(String, String, bool), Option<Vec<String>>>,
}

impl Reaches {
    /// Whether loading one table may change what is read from another. In doubt it may.
    fn overlap(&mut self, written: &Address, read: &Address, progress: &Progress) -> bool {
        let [ours, theirs] = [written, read].map(|address| {
            self.databases
                .entry(address.database_identity().into())
                .or_insert_with(|| address.database_id(progress))
                .clone()
        });
        if !written.shares_snapshots()
            || ours.zip(theirs).is_some_and(|(ours, theirs)| ours != theirs)
        {
            return false;
        }
        let [ours, theirs] = [(written, true), (read, false)].map(|(address, is_written)| {
            let key = (address.database_identity().into(), address.to_string(), is_written);
            self.tables.entry(key).or_insert_with(|| address.reach(is_written, progress)).clone()
        });
        ours.zip(theirs)
            .is_none_or(|(ours, theirs)| ours.iter().any(|table| theirs.contains(table)))
    }
}
