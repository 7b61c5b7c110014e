//! A job file: many tables, checked together and then run in parallel.

mod entry;
mod file;
mod init;
mod moments;
mod order;
mod outcome;
mod pattern;
mod run;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tabdelta_load::Outline;

use crate::flags::{ResourceFlags, named};
use crate::report::ReportFile;
use crate::table::key_names;
use crate::{Budget, CaptureSetup, Error, Options, Progress, Result, Runtime, Side, Stage, Table};
use entry::{Entry, Work};
use file::JobFile;
pub use init::first_job_file;
pub use outcome::{Outcome, Status};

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

/// Checks every entry of a job file, and then runs them. An error means that no table was changed.
/// `finished` hears of each entry as it ends.
pub fn run_job(
    path: impl AsRef<Path>,
    flags: JobFlags,
    progress: &Progress,
    finished: impl Fn(&Outcome) + Sync,
) -> Result<Vec<Outcome>> {
    let file = JobFile::read(path.as_ref())?;
    let mut job = Job::new(&file, flags, progress)?;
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
    let (checked, outlines) = job.check(&file, &checking)?;
    if job.flags.check_only {
        return Ok(checked);
    }
    // From here on some table may have been committed, so a signal must let each entry report.
    progress.enter(Stage::Commit);
    let mut outcomes = job.run(&outlines, &runtimes, finished);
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
                error: Some(error.to_string()),
                ..Outcome::of("the report", Status::Failed)
            });
        }
    }
    Ok(outcomes)
}

/// The capture of each entry of a job file that has one, with the entry's name.
pub fn job_captures(
    path: impl AsRef<Path>,
    runtime: &Runtime,
) -> Result<Vec<(String, CaptureSetup)>> {
    let job = Job::new(&JobFile::read(path.as_ref())?, JobFlags::default(), &Progress::default())?;
    let setup = |entry: &Entry| {
        let Work::Sync { loader, from, options } = &entry.work else { return None };
        let key = key_names(&options.key, Side::New, options);
        let setup = CaptureSetup::new(
            from,
            loader.to.database().clone().into(),
            loader.capture.clone()?,
            key,
            runtime.clone(),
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

impl Job {
    fn new(file: &JobFile, given: JobFlags, progress: &Progress) -> Result<Job> {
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
        let runtime =
            Runtime { progress: Arc::new(progress.unreported()), ..flags.resources.runtime() };
        let mut entries = pattern::expand(file, &runtime.patience())?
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
        let whole = flags.resources.options().starting();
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
    ) -> Result<(Vec<Outcome>, Vec<Option<Outline>>)> {
        let (mut outcomes, mut outlines, mut mistakes) = (Vec::new(), Vec::new(), Vec::new());
        for at in 0..self.entries.len() {
            let checked = self.entries[at].check(runtime);
            runtime.progress.check()?;
            let entry = &self.entries[at];
            let made: Vec<&str> = order::earlier(&self.waits, at)
                .into_iter()
                .filter_map(|other| Some(self.entries[other].target()?.database_identity()))
                .collect();
            let reads_what_is_made = entry
                .inputs()
                .iter()
                .filter_map(|table| table.address())
                .any(|read| made.contains(&read.database_identity()));
            outcomes.push(Outcome::new(
                entry,
                if checked.is_ok() { Status::Checked } else { Status::Unchecked },
            ));
            outlines.push(checked.unwrap_or_else(|error| {
                if !(reads_what_is_made && matches!(error, Error::Read { .. })) {
                    mistakes.push(
                        file.error(entry.line_of(&error), format!("{}: {error}", entry.name())),
                    );
                }
                None
            }));
        }
        if mistakes.is_empty() { Ok((outcomes, outlines)) } else { Err(Error::Several(mistakes)) }
    }
}
