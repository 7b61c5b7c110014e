//! A job file: many tables, checked together and then run in parallel.

mod entry;
mod file;
mod init;
mod order;
mod pattern;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use serde::Serialize;

use crate::flags::{ResourceFlags, named};
use crate::report::ReportFile;
use crate::table::key_names;
use crate::{
    Budget, CaptureSetup, Counts, Error, Options, Progress, Result, Runtime, Side, Stage, Summary,
    Table, catch_panic,
};
use entry::{Entry, Work};
use file::JobFile;
pub use init::first_job_file;

/// A table that is loaded beside others gets at least this much.
const SMALLEST_SHARE: usize = 256 << 20;

/// What a job may use and what it does, beyond its tables. The file's first keys can set these too.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct JobFlags {
    /// Run only these entries, separated by commas; a pattern's name stands for all of its tables
    #[arg(long, value_name = "NAMES")]
    pub only: Vec<String>,
    /// Check the file, connections, columns and keys, and stop
    #[arg(long)]
    pub check_only: bool,
    /// Compare, run every guard, and load nothing
    #[arg(long)]
    pub dry_run: bool,
    /// One report on all diff entries: FILE.html or FILE.xlsx
    #[arg(long, value_name = "FILE")]
    pub report: Vec<PathBuf>,
    /// Replace a file that has the report's name
    #[arg(long)]
    pub overwrite: bool,
    /// How many tables to work on at once [default: one per core, up to 4]
    #[arg(long, value_name = "N")]
    pub parallel: Option<NonZeroUsize>,
    /// The memory is for all tables together.
    #[command(flatten)]
    pub resources: ResourceFlags,
}

/// What became of one entry.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    /// The entry's name, or in a pattern the table's.
    pub name: String,
    /// How it ended.
    pub status: Status,
    /// Its counts, rules and notes, if it ran to its end.
    #[serde(flatten)]
    pub summary: Option<Summary>,
    /// Why it failed or was skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// How long it took, with any entries in its transaction.
    pub seconds: f64,
}

/// How an entry ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the names say it")]
pub enum Status {
    Checked,
    /// It reads what another entry has yet to make.
    Unchecked,
    Created,
    Loaded,
    WouldLoad,
    UpToDate,
    Same,
    Different,
    OnlyInOld,
    OnlyInNew,
    Failed,
    /// An entry that it waits for did not succeed.
    Skipped,
}

impl Status {
    /// 0 if all is well, 1 for a difference, and 2 for trouble.
    pub fn severity(self) -> u8 {
        match self {
            Status::Different | Status::OnlyInOld | Status::OnlyInNew => 1,
            Status::Failed | Status::Skipped => 2,
            _ => 0,
        }
    }
}

impl Outcome {
    fn new(entry: &Entry, status: Status) -> Outcome {
        Outcome { name: entry.name().into(), status, summary: None, error: None, seconds: 0.0 }
    }

    fn with(self, summary: Summary) -> Outcome {
        Outcome { summary: Some(summary), ..self }
    }

    /// Its counts, if it has any.
    pub fn counts(&self) -> Option<Counts> {
        self.summary.as_ref().map(|summary| summary.counts)
    }
}

/// Checks every entry of a job file, and then runs them. An error means that no table was changed.
/// `finished` hears of each entry as it ends.
pub fn run_job(
    path: impl AsRef<Path>,
    flags: JobFlags,
    progress: &Progress,
    finished: impl Fn(&Outcome) + Sync,
) -> Result<Vec<Outcome>> {
    let file = JobFile::read(path.as_ref())?;
    let mut job = Job::new(&file, flags)?;
    let runtime =
        || Runtime { progress: Arc::new(progress.unreported()), ..job.flags.resources.runtime() };
    let (checking, runtimes) =
        (runtime(), job.entries.iter().map(|_| runtime()).collect::<Vec<_>>());
    let inputs: Vec<&Path> =
        job.entries.iter().flat_map(Entry::inputs).filter_map(Table::path).collect();
    let reports = job
        .flags
        .report
        .iter()
        .map(|path| ReportFile::create(path, job.flags.overwrite, &inputs))
        .collect::<Result<Vec<_>>>()?;
    let compared = job.entries.iter().filter(|entry| entry.target().is_none()).count();
    if compared == 0 && !reports.is_empty() {
        return Err(Error::InvalidOptions(
            "a report covers diff entries, and this run has none".into(),
        ));
    }
    reports.iter().for_each(|report| {
        job.entries.iter_mut().for_each(|entry| entry.add_report(report.format, compared))
    });

    progress.enter(Stage::Open);
    let (checked, references) = job.check(&file, &checking)?;
    if job.flags.check_only {
        return Ok(checked);
    }
    // From here on some table may have been committed, so a signal must let each entry report.
    progress.enter(Stage::Commit);
    let mut outcomes = job.run(&references, &runtimes, finished);
    for report in reports {
        let entries = job
            .entries
            .iter_mut()
            .zip(&outcomes)
            .filter(|(entry, _)| entry.target().is_none())
            .map(|(entry, outcome)| {
                let problem = || match entry.work {
                    Work::OnlyIn(side) => format!("The table exists only in {side}."),
                    _ => outcome.error.clone().unwrap_or_default(),
                };
                let problem = problem();
                tabdelta_report::Entry {
                    name: entry.name().into(),
                    outcome: entry.parts.remove(0).gathered.into_inner().ok_or(problem),
                }
            });
        if let Err(error) =
            report.write(&entries.collect::<Vec<_>>()).and_then(|file| file.publish())
        {
            outcomes.push(Outcome {
                name: "the report".into(),
                status: Status::Failed,
                summary: None,
                error: Some(error.to_string()),
                seconds: 0.0,
            });
        }
    }
    Ok(outcomes)
}

/// The capture of each entry of a job file that has one, with the entry's name.
pub fn job_captures(path: impl AsRef<Path>) -> Result<Vec<(String, CaptureSetup)>> {
    let job = Job::new(&JobFile::read(path.as_ref())?, JobFlags::default())?;
    let setup = |entry: &Entry| {
        let Work::Sync { loader, from, options } = &entry.work else { return None };
        let key = key_names(&options.key, Side::New, options);
        let setup = CaptureSetup::new(
            from,
            loader.to.clone().into(),
            loader.capture.clone()?,
            key,
            Runtime::default(),
        );
        Some(setup.map(|setup| (entry.name().into(), setup)))
    };
    job.entries.iter().filter_map(setup).collect()
}

struct Job {
    flags: JobFlags,
    entries: Vec<Entry>,
    /// The entries that each waits for.
    waits: Vec<BTreeSet<usize>>,
    parallel: usize,
}

/// A target's qualified name, and those of the tables that it refers to.
type References = Option<(String, Vec<String>)>;

impl Job {
    fn new(file: &JobFile, given: JobFlags) -> Result<Job> {
        let settings: Vec<_> =
            file.settings.iter().map(|item| (item.name.clone(), item.setting.clone())).collect();
        let own: JobFlags = named::parse(&settings, |_| Ok(()))
            .map_err(|error| file.error(file.settings[error.at].line, error.cause))?;
        let flags = JobFlags {
            only: if given.only.is_empty() { own.only } else { given.only },
            check_only: given.check_only || own.check_only,
            dry_run: given.dry_run || own.dry_run,
            report: if given.report.is_empty() { own.report } else { given.report },
            overwrite: given.overwrite || own.overwrite,
            parallel: given.parallel.or(own.parallel),
            resources: given.resources.or(own.resources),
        };
        entry::check_defaults(file)?;
        let mut entries = pattern::expand(file)?
            .into_iter()
            .map(|table| Entry::new(file, table))
            .collect::<Result<Vec<_>>>()?;
        if entries.is_empty() {
            return Err(file.error(1, "the job has no entry, such as [tables.orders]"));
        }
        let mut waits = order::dependencies(file, &entries)?;
        if !flags.only.is_empty() {
            let chosen = crate::flags::column_names(&flags.only)
                .into_iter()
                .map(|name| order::named(&entries, &name));
            let chosen = chosen
                .collect::<Result<Vec<_>, _>>()
                .map_err(|cause| Error::InvalidOptions(format!("--only: {cause}")))?;
            let chosen: Vec<usize> =
                chosen.into_iter().flatten().collect::<BTreeSet<_>>().into_iter().collect();
            waits = chosen
                .iter()
                .map(|&at| {
                    order::earlier(&waits, at)
                        .iter()
                        .filter_map(|other| chosen.binary_search(other).ok())
                        .collect()
                })
                .collect();
            entries = entries
                .into_iter()
                .enumerate()
                .filter(|(at, _)| chosen.contains(at))
                .map(|(_, entry)| entry)
                .collect();
        }
        let whole = flags.resources.options();
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let parallel = flags
            .parallel
            .map_or(cores.min(4), NonZeroUsize::get)
            .min(whole.memory.bytes() / SMALLEST_SHARE)
            .clamp(1, entries.len());
        let share = Options { memory: Budget::new(whole.memory.bytes() / parallel)?, ..whole };
        entries.iter_mut().for_each(|entry| entry.equip(&share, flags.dry_run));
        Ok(Job { flags, entries, waits, parallel })
    }

    /// Fails with every entry's mistake.
    fn check(
        &mut self,
        file: &JobFile,
        runtime: &Runtime,
    ) -> Result<(Vec<Outcome>, Vec<References>)> {
        let (mut outcomes, mut references, mut mistakes) = (Vec::new(), Vec::new(), Vec::new());
        for at in 0..self.entries.len() {
            let checked = self.entries[at].check(runtime);
            runtime.progress.check()?;
            let entry = &self.entries[at];
            let made: Vec<&str> = order::earlier(&self.waits, at)
                .into_iter()
                .filter_map(|other| Some(self.entries[other].target()?.database_url()))
                .collect();
            let reads_what_is_made = entry
                .inputs()
                .iter()
                .filter_map(|table| table.address())
                .any(|read| made.contains(&read.database_url()));
            outcomes.push(Outcome::new(
                entry,
                if checked.is_ok() { Status::Checked } else { Status::Unchecked },
            ));
            references.push(checked.unwrap_or_else(|error| {
                if !(reads_what_is_made && matches!(error, Error::Read { .. })) {
                    mistakes.push(
                        file.error(entry.line_of(&error), format!("{}: {error}", entry.name())),
                    );
                }
                None
            }));
        }
        if mistakes.is_empty() { Ok((outcomes, references)) } else { Err(Error::Several(mistakes)) }
    }

    fn run(
        &self,
        references: &[References],
        runtimes: &[Runtime],
        finished: impl Fn(&Outcome) + Sync,
    ) -> Vec<Outcome> {
        let (entries, depths) = (&self.entries, order::depths(&self.waits).unwrap_or_default());
        let database = |at: usize| {
            entries[at]
                .target()
                .map(|target| (target.database_url(), entries[at].is_dry_run(), depths[at]))
        };
        let refers = |child: usize, parent: usize| {
            let linked = references[child].as_ref().zip(references[parent].as_ref());
            linked.is_some_and(|((_, parents), (name, _))| parents.contains(name))
                && database(child) == database(parent)
        };
        let groups = order::groups(0..entries.len(), refers);
        // A SQLite file has one writer, whose commit waits for every reader.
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
                .map(|address| address.database_url())
                .collect::<BTreeSet<_>>()
        };
        let outcomes: Vec<OnceLock<Outcome>> = entries.iter().map(|_| OnceLock::new()).collect();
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
                _ => catch_panic(|| entry::run(&members, runtime))
                    .unwrap_or_else(|panic| Err(Error::Internal(panic)))
                    .unwrap_or_else(|error| all(Status::Failed, error.to_string())),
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
        outcomes.into_iter().filter_map(OnceLock::into_inner).collect()
    }
}
