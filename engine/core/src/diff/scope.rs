//! Limits a diff to some keys: those whose row meets a condition on either side, and not those whose
//! new row a source holds back.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_array::{BooleanArray, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{Field, FieldRef, Schema, SchemaRef};
use arrow_select::filter::filter_record_batch;

use super::Job;
use crate::compact::conform;
use crate::fingerprint::{Hashes, Hashing, Key};
use crate::relabel::renamed;
use crate::rules::{Plan, is_untyped_text, with_declared};
use crate::table::Operand;
use crate::{BoxError, Error, Options, Result, Side, Source, TableView, declared, read_all};

/// The note of a diff in which no row meets the condition.
pub const NONE_IN_SCOPE: &str = "no row on either side meets --where, so nothing was compared";

/// A condition on rows. It prints as its text.
pub trait RowFilter: fmt::Debug + fmt::Display + Send + Sync {
    /// The condition for the rows of a table.
    fn bind(&self, table: &TableView<'_>) -> Result<Predicate, BoxError>;

    /// Whether a row that meets it today always will.
    fn is_steady(&self, _table: &TableView<'_>) -> bool {
        true
    }
}

type Test = dyn Fn(&RecordBatch) -> Result<BooleanBuffer, BoxError> + Send + Sync;

/// A condition that is ready to be tested.
pub struct Predicate {
    /// The columns that it needs.
    pub columns: Vec<usize>,
    /// Takes a batch of those columns, and says which rows meet it.
    pub test: Box<Test>,
}

pub(crate) struct Scope {
    /// Each side's condition, and the fields of its columns.
    sides: Vec<(Predicate, SchemaRef)>,
    /// How many of NEW's rows meet it.
    pub matched_in_new: AtomicU64,
}

impl Scope {
    pub fn new(
        filter: &dyn RowFilter,
        plan: &Plan,
        sources: [&dyn Source; 2],
        options: &Options,
    ) -> Result<Scope> {
        let bind = |side: Side| {
            let (at, own) = (side as usize, &plan.schemas[side as usize]);
            let named = |field: &FieldRef| {
                let new_name = plan.rules.map.get(field.name()).filter(|_| side == Side::Old);
                field.as_ref().clone().with_name(new_name.unwrap_or(field.name()))
            };
            let mut fields: Vec<Field> = own.fields().iter().map(named).collect();
            // Text that is compared as another type has that type in the condition too.
            for column in plan.identity.iter().chain(&plan.values) {
                let field = &mut fields[column.positions[at]];
                let other = plan.schemas[1 - at].field(column.positions[1 - at]);
                if let Some(kind) = column.domain.kind(other).filter(|_| {
                    is_untyped_text(field) && declared(field).is_none() && !column.is_loose
                }) {
                    *field = with_declared(field.clone(), kind);
                }
            }
            let (schema, positions) = (Arc::new(Schema::new(fields)), plan.carried[at].clone());
            let table = TableView { schema, source: sources[at], options, positions, side };
            let predicate = filter.bind(&table).map_err(|cause| failed(side, cause))?;
            let schema =
                own.project(&predicate.columns).map_err(|cause| failed(side, cause.into()))?;
            Ok((predicate, Arc::new(schema)))
        };
        Ok(Scope {
            sides: vec![bind(Side::Old)?, bind(Side::New)?],
            matched_in_new: AtomicU64::new(0),
        })
    }

    /// Which of a side's rows meet the condition.
    pub fn matches(&self, side: Side, rows: &RecordBatch) -> Result<BooleanBuffer> {
        let (Predicate { columns, test }, schema) = &self.sides[side as usize];
        let evaluate = || -> Result<BooleanBuffer, BoxError> {
            let needed = rows.project(columns)?;
            if columns.is_empty() {
                return test(&needed);
            }
            test(&conform(&needed, schema)?)
        };
        evaluate().map_err(|cause| failed(side, cause))
    }

    /// Before NEW is read once more.
    pub fn forget_matches(&self) {
        self.matched_in_new.store(0, Relaxed);
    }

    pub fn count_new(&self, rows: &RecordBatch) -> Result<()> {
        self.matched_in_new
            .fetch_add(self.matches(Side::New, rows)?.count_set_bits() as u64, Relaxed);
        Ok(())
    }
}

fn failed(side: Side, cause: BoxError) -> Error {
    Error::Sql { place: Some(format!("--where, on {side}")), cause }
}

pub(super) fn only(rows: &RecordBatch, kept: &BooleanBuffer) -> Result<RecordBatch> {
    filter_record_batch(rows, &BooleanArray::from(kept.clone()))
        .map_err(|cause| Error::Internal(cause.to_string()))
}

/// The keys of the rows that NEW holds back. Their rows in OLD are not deleted.
pub(super) struct Spared<'a> {
    old: &'a Operand<'a>,
    keys: HashSet<Key>,
    /// Whether one of them can't be read, so that any row of OLD may be its earlier version.
    pub has_broken_key: bool,
}

impl<'a> Spared<'a> {
    /// NEW must have been read.
    pub fn new(job: &'a Job<'a>) -> Result<Option<Self>> {
        /// A key in a set that has just grown, in an eighth of the budget.
        const BUDGET_PER_KEY: usize = 8 * 48;
        let Some(withheld) = job.new.source.derivation().withheld else { return Ok(None) };
        let (mut hasher, mut hashes, mut keys) =
            (job.new.hasher().narrowed(Hashing::KeysOnly), Hashes::default(), HashSet::new());
        let mut has_broken_key = false;
        for batch in read_all(withheld) {
            let batch = batch
                .and_then(|batch| Ok(batch.project(&job.new.in_source(&job.new.key_columns()))?));
            let batch = batch.map_err(|error| job.new.failed(error))?;
            match hasher.hash(&batch, &mut hashes) {
                Ok(()) => keys.extend(&hashes.keys),
                Err(_) => has_broken_key = true,
            }
            if keys.len() > job.options.memory.bytes() / BUDGET_PER_KEY {
                return Err(job.new.failed(format!(
                    "over {} rows are rejected, which needs more --memory",
                    keys.len()
                )));
            }
        }
        Ok(Some(Spared { old: &job.old, keys, has_broken_key }))
    }

    /// Which of OLD's rows may go.
    pub fn deletable(&self, rows: &RecordBatch) -> Result<BooleanBuffer> {
        let (keys, mut hashes) = (
            rows.project(&self.old.key_columns()).map_err(|cause| self.old.failed(cause))?,
            Hashes::default(),
        );
        self.old
            .hasher()
            .narrowed(Hashing::KeysOnly)
            .hash(&keys, &mut hashes)
            .map_err(|_| self.old.changed())?;
        Ok(hashes.keys.iter().map(|key| !self.has_broken_key && !self.keys.contains(key)).collect())
    }
}

/// A condition that goes on calling columns by the names that they had.
#[derive(Debug)]
pub(crate) struct Renamed {
    pub filter: Arc<dyn RowFilter>,
    /// Each present name, with the earlier one.
    pub earlier: BTreeMap<String, String>,
}

impl fmt::Display for Renamed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.filter, f)
    }
}

impl RowFilter for Renamed {
    fn bind(&self, table: &TableView<'_>) -> Result<Predicate, BoxError> {
        let earlier = |field: &FieldRef| {
            field.as_ref().clone().with_name(renamed(field.name(), &self.earlier))
        };
        let schema =
            Arc::new(Schema::new(table.schema.fields().iter().map(earlier).collect::<Vec<_>>()));
        let options = table.options.clone().renamed(&self.earlier);
        self.filter.bind(&TableView { schema, options: &options, ..table.clone() })
    }
}
