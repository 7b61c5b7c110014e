//! Runs the entries of a job, as many at a time as their order and their databases allow.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Instant;

use tabdelta_load::{Outline, Setback};

use super::{Job, Outcome, Status, entry, moments, order};
use crate::{Error, Runtime, Table, catch_panic};

/// How often a job takes a later snapshot because a table was rebuilt after the last.
const MOST_RERUNS: usize = 3;

impl Job {
    /// If a table can no longer be read at the job's moment, all are brought up to a later one.
    pub(super) fn run(
        &self,
        outlines: &[Option<Outline>],
        runtimes: &[Runtime],
        finished: impl Fn(&Outcome) + Sync,
    ) -> Vec<Outcome> {
        let mut outcomes = vec![OnceLock::new(); self.entries.len()];
        let mut is_outdated = self.run_once(&outcomes, outlines, runtimes, &finished);
        for _ in 0..MOST_RERUNS {
            if !is_outdated || runtimes[0].progress.check().is_err() {
                break;
            }
            let earlier = outcomes.iter_mut().zip(&self.entries).map(|(outcome, entry)| {
                let has_failed =
                    outcome.get().is_some_and(|outcome| outcome.status.severity() == 2);
                (has_failed || entry.can_run_again()).then(|| outcome.take()).flatten()
            });
            let earlier: Vec<Option<Outcome>> = earlier.collect();
            is_outdated = self.run_once(&outcomes, outlines, runtimes, &finished);
            for (outcome, earlier) in outcomes.iter_mut().zip(earlier) {
                if let Some((now, earlier)) = outcome.get_mut().zip(earlier) {
                    *now = now.clone().after(earlier);
                }
            }
        }
        outcomes.into_iter().filter_map(OnceLock::into_inner).collect()
    }

    /// Runs the entries that have no outcome yet. Returns whether a table was rebuilt after the moment
    /// at which it had to be read.
    fn run_once(
        &self,
        outcomes: &[OnceLock<Outcome>],
        outlines: &[Option<Outline>],
        runtimes: &[Runtime],
        finished: &(impl Fn(&Outcome) + Sync),
    ) -> bool {
        let (entries, depths) = (&self.entries, order::depths(&self.waits).unwrap_or_default());
        let database = |at: usize| {
            entries[at]
                .target()
                .map(|target| (target.database_identity(), entries[at].is_dry_run(), depths[at]))
        };
        let refers = |child: usize, parent: usize| {
            let linked = outlines[child].as_ref().zip(outlines[parent].as_ref());
            linked.is_some_and(|(child, parent)| child.parents.contains(&parent.name))
                && database(child) == database(parent)
        };
        let groups =
            order::groups((0..entries.len()).filter(|&at| outcomes[at].get().is_none()), refers);
        // A database that is one file has one writer, whose commit waits for every reader.
        let files = |group: usize, with_reads: bool| {
            let addresses = groups[group].iter().map(|&at| &entries[at]).flat_map(|entry| {
                entry
                    .inputs()
                    .into_iter()
                    .filter_map(Table::address)
                    .filter(|_| with_reads)
                    .chain(entry.target())
            });
            addresses
                .filter(|address| address.has_one_writer())
                .map(|address| address.database_identity())
                .collect::<BTreeSet<_>>()
        };
        // Each entry lets go of its moments as it ends, and the last to do so ends the moment.
        let mut moments = moments::plan(entries, &self.waits, &runtimes[0].progress);
        moments
            .iter_mut()
            .zip(outcomes)
            .filter(|(_, outcome)| outcome.get().is_some())
            .for_each(|(moments, _)| moments.clear());
        let (moments, is_outdated) = (Mutex::new(moments), AtomicBool::new(false));
        let awaited = |group: usize| {
            groups[group].iter().flat_map(|&at| &self.waits[at]).map(|&at| outcomes[at].get())
        };
        let may_start = |group: usize, running: &[usize]| {
            let is_apart = |&other: &usize| {
                files(group, true).is_disjoint(&files(other, false))
                    && files(group, false).is_disjoint(&files(other, true))
            };
            awaited(group).all(|outcome| outcome.is_some()) && running.iter().all(is_apart)
        };
        order::in_parallel(groups.len(), self.parallel, may_start, |group| {
            let (members, runtime) = (
                groups[group].iter().map(|&at| &entries[at]).collect::<Vec<_>>(),
                &runtimes[groups[group][0]],
            );
            let (start, blocker) = (
                Instant::now(),
                awaited(group).flatten().find(|outcome| outcome.status.severity() == 2),
            );
            let take = |&at: &usize| {
                std::mem::take(&mut moments.lock().unwrap_or_else(PoisonError::into_inner)[at])
            };
            let moments: Vec<_> = groups[group].iter().flat_map(take).collect();
            let all = |status, why: String| {
                members
                    .iter()
                    .map(|entry| Outcome {
                        error: Some(why.clone()),
                        ..Outcome::new(entry, status)
                    })
                    .collect()
            };
            let ended: Vec<Outcome> = match (blocker, runtime.progress.check()) {
                (_, Err(error)) => all(Status::Skipped, error.to_string()),
                (Some(blocker), _) => all(
                    Status::Skipped,
                    format!("it waits for {}, which did not succeed", blocker.name),
                ),
                _ => catch_panic(|| entry::run(&members, runtime, &moments))
                    .unwrap_or_else(|panic| Err(Error::Internal(panic)))
                    .unwrap_or_else(|error| {
                        is_outdated.fetch_or(
                            matches!(Setback::behind(&error), Some((Setback::Outdated, _))),
                            Relaxed,
                        );
                        all(Status::Failed, error.to_string())
                    }),
            };
            for (&at, outcome) in groups[group].iter().zip(ended) {
                finished(
                    outcomes[at].get_or_init(|| Outcome {
                        seconds: start.elapsed().as_secs_f64(),
                        ..outcome
                    }),
                );
            }
        });
        is_outdated.into_inner()
    }
}
