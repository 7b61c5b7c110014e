//! The changes in each column.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;

use super::respelling::Respelling;
use crate::pipeline::lock;
use crate::rules::{Compared, Domain, Plan, is_untyped_text};
use crate::{ColumnChanges, Source};

/// Each member has an item for each compared non-key column. Many threads can add at once.
pub(super) struct ColumnTally {
    changes: Vec<AtomicU64>,
    respellings: Vec<Option<Mutex<Respelling>>>,
}

impl ColumnTally {
    pub fn new(plan: &Plan, sources: [&dyn Source; 2]) -> Self {
        let are_text_files = sources.iter().all(|source| source.text_format().is_some());
        let respelling = |column: &Compared| {
            let is_weighed = plan.has_before
                && are_text_files
                && matches!(column.domain, Domain::Bytes)
                && plan.fields(column).into_iter().all(is_untyped_text);
            is_weighed.then(|| Mutex::new(Respelling::new()))
        };
        ColumnTally {
            changes: plan.values.iter().map(|_| AtomicU64::new(0)).collect(),
            respellings: plan.values.iter().map(respelling).collect(),
        }
    }

    /// Whether it must see changed values side by side.
    pub fn weighs_spelling(&self) -> bool {
        self.respellings.iter().any(Option::is_some)
    }

    pub fn add(&self, column: usize, changes: u64) {
        self.changes[column].fetch_add(changes, Relaxed);
    }

    /// Notes whether the changed ones of some values only changed their spelling. Weighing a value
    /// twice does no harm.
    pub fn weigh(&self, column: usize, versions: [&ArrayRef; 2], changed: &BooleanBuffer) {
        let Some(shared) = self.respellings[column].as_ref().filter(|_| changed.has_true()) else {
            return;
        };
        let mut respelling = lock(shared);
        if respelling.is_ruled_out() {
            return;
        }
        let [Ok(old), Ok(new)] = versions.map(|array| arrow_cast::cast(array, &DataType::Utf8View))
        else {
            return;
        };
        for row in changed.set_indices() {
            respelling.weigh([&old, &new].map(|texts| {
                if texts.is_valid(row) { texts.as_string_view().value(row) } else { "" }
            }));
        }
    }

    pub fn changed_columns(&self, plan: &Plan) -> Vec<ColumnChanges> {
        let columns = plan.values.iter().zip(&self.changes).zip(&self.respellings);
        let columns = columns.map(|((column, rows), respelling)| ColumnChanges {
            column: column.name.clone(),
            rows: rows.load(Relaxed),
            ignored_by: respelling.as_ref().and_then(|known| lock(known).flags(&column.name)),
        });
        columns.filter(|column| column.rows > 0).collect()
    }
}
