//! One diff, from two sources to a summary.

mod columns;
mod keyed;
mod keyless;
mod keys;
mod keys_first;
mod output;
mod sample;

use arrow_schema::SchemaRef;

pub(crate) use sample::{abridged, value_text};
pub use sample::{first_rows, quoted};

use crate::rules::Plan;
use crate::table::Table;
use crate::{ChangeKind, Error, Options, Progress, Result, Side, Sink, Source, Summary};
use output::Output;

/// Two tables whose columns have been matched, ready to be compared.
pub struct Diff<'a> {
    pub(crate) sources: [&'a dyn Source; 2],
    pub(crate) options: &'a Options,
    pub(crate) plan: Plan,
}

/// What the passes of a running diff share.
struct Job<'a> {
    old: Table<'a>,
    new: Table<'a>,
    plan: &'a Plan,
    options: &'a Options,
    progress: &'a Progress,
}

impl<'a> Diff<'a> {
    /// Matches the columns and checks the options. It reads rows only to suggest a missing key.
    pub fn new(old: &'a dyn Source, new: &'a dyn Source, options: &'a Options) -> Result<Self> {
        let diff = Diff { sources: [old, new], options, plan: Plan::new([old, new], options)? };
        if diff.plan.rules.key.is_empty() && !options.no_key {
            let candidates = keys::candidates(&diff.job(None, &Progress::default()))?;
            return Err(Error::NoKey { candidates });
        }
        Ok(diff)
    }

    /// The columns of the rows that come from a side.
    pub fn schema(&self, side: Side) -> SchemaRef {
        self.plan.schemas[side as usize].clone()
    }

    /// The kinds of rows that the sink may be given.
    pub fn kinds(&self) -> &'static [ChangeKind] {
        &ChangeKind::ALL[..if self.options.no_before { 3 } else { 4 }]
    }

    /// Compares the tables on the current rayon pool. `Ok` means that both were read whole.
    pub fn run(self, sink: Option<&dyn Sink>, progress: &Progress) -> Result<Summary> {
        let job = self.job(sink, progress);
        let mut output = Output::new(sink, self.options.sample_rows);
        let (counts, changed_columns) = match self.options.no_key {
            true => (keyless::run(&job, &mut output)?, None),
            false if keys_first::pays(&job) => (keys_first::run(&job, &mut output)?, None),
            false => keyed::run(&job, &mut output)?,
        };
        job.old.confirm_intact()?;
        job.new.confirm_intact()?;
        let notes = [Side::Old, Side::New].into_iter().flat_map(|side| {
            self.sources[side as usize]
                .notes()
                .into_iter()
                .map(move |note| format!("{side}: {note}"))
        });
        Ok(Summary {
            old: self.sources[0].name().into(),
            new: self.sources[1].name().into(),
            counts,
            schema: self.plan.changes.clone(),
            changed_columns,
            rules: self.plan.rules.clone(),
            notes: notes.collect(),
            sample: sample::describe(&job, &output),
        })
    }

    fn job<'b>(&'b self, sink: Option<&'b dyn Sink>, progress: &'b Progress) -> Job<'b> {
        let table = |side: Side| {
            Table::new(
                side,
                self.sources[side as usize],
                &self.plan,
                self.options.tuning,
                progress,
                sink,
            )
        };
        Job {
            old: table(Side::Old),
            new: table(Side::New),
            plan: &self.plan,
            options: self.options,
            progress,
        }
    }
}
