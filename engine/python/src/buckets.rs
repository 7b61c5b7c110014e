//! What a cluster needs to divide a diff by key, and to join its parts again.

use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, Int64Array, RecordBatch, RecordBatchReader};
use pyo3::prelude::*;
use serde_json::json;
use tabdelta::flags::Comparison;
use tabdelta::internal::{BufferedTable, Tuning};
use tabdelta::{Error, Options, Side};
use tabdelta_core::Diff;

use crate::arrow::{Stream, import, unreadable};
use crate::job::raise;
use crate::settings::{Flags, Settings, parse};

/// Hashes the rows of two tables alike in any process.
#[pyclass(frozen)]
pub struct Hasher {
    /// They have the columns, and no rows.
    sides: [BufferedTable; 2],
    options: Options,
}

impl Hasher {
    fn diff(&self) -> PyResult<Diff<'_>> {
        Diff::new(&self.sides[0], &self.sides[1], &self.options).map_err(raise)
    }
}

#[pymethods]
impl Hasher {
    /// Only the columns of `old` and `new` are read.
    #[new]
    fn new(
        old: &Bound<'_, PyAny>,
        new: &Bound<'_, PyAny>,
        seed: u64,
        settings: Settings,
    ) -> PyResult<Hasher> {
        let Flags::<Comparison> { own, resources } = parse(settings)?;
        let options = own
            .options(Options {
                tuning: Tuning { seed, ..Tuning::default() },
                ..resources.options()
            })
            .map_err(raise)?;
        let empty = |table, side| {
            PyResult::Ok(BufferedTable::new(
                "DataFrame",
                import(table, side)?.schema(),
                0,
                &options,
            ))
        };
        let hasher = Hasher { sides: [empty(old, Side::Old)?, empty(new, Side::New)?], options };
        hasher.diff()?;
        Ok(hasher)
    }

    /// Where each side has the key's columns.
    fn key_positions(&self) -> PyResult<[Vec<usize>; 2]> {
        let diff = self.diff()?;
        Ok([Side::Old, Side::New].map(|side| diff.key_positions(side)))
    }

    /// For each column that the changes carry, where each side has it. NEW's come first.
    fn carried_columns(&self) -> PyResult<Vec<[Option<usize>; 2]>> {
        let diff = self.diff()?;
        let (partners, [old, new]) =
            (diff.partners(), [Side::Old, Side::New].map(|side| diff.carried(side)));
        let of_new = partners
            .iter()
            .zip(new)
            .map(|(partner, &at)| [partner.map(|partner| old[partner]), Some(at)]);
        let only_in_old = (0..old.len())
            .filter(|at| !partners.contains(&Some(*at)))
            .map(|at| [Some(old[at]), None]);
        Ok(of_new.chain(only_in_old).collect())
    }

    /// The two words of each row's key, its fingerprint, and its bucket.
    fn hash(&self, rows: &Bound<'_, PyAny>, is_new: bool, buckets: u32) -> PyResult<Stream> {
        let (side, diff) = (if is_new { Side::New } else { Side::Old }, self.diff()?);
        let mut words = [(); 3].map(|()| Vec::new());
        for batch in import(rows, side)? {
            let hashes = diff
                .hash(side, &batch.map_err(|cause| unreadable(side, "DataFrame", cause))?)
                .map_err(raise)?;
            for ([low, high], fingerprint) in hashes.keys.into_iter().zip(hashes.fingerprints) {
                words
                    .iter_mut()
                    .zip([low, high, fingerprint])
                    .for_each(|(column, word)| column.push(word as i64));
            }
        }
        // The multiplier keeps a bucket's keys spread over the parts and the table of its own join.
        let bucket = |low: &i64| {
            ((((*low as u64).wrapping_mul(0xD6E8_FEB8_6659_FD93) >> 32) * u64::from(buckets)) >> 32)
                as i32
        };
        let buckets: ArrayRef = Arc::new(Int32Array::from_iter_values(words[0].iter().map(bucket)));
        let arrays = words
            .into_iter()
            .map(|words| Arc::new(Int64Array::from(words)) as ArrayRef)
            .chain([buckets]);
        let columns = ["key_low", "key_high", "fingerprint", "bucket"].into_iter().zip(arrays);
        let batch = RecordBatch::try_from_iter(columns)
            .map_err(|cause| unreadable(side, "DataFrame", cause))?;
        Ok(Stream::new(batch.schema(), batch.num_rows(), move |at| {
            Ok((at == 0).then(|| batch.clone()))
        }))
    }
}

#[pyfunction]
pub fn clear_for_parts(python: Python<'_>, folder: PathBuf, overwrite: bool) -> PyResult<()> {
    python.detach(|| tabdelta::internal::clear_for_parts(&folder, overwrite)).map_err(raise)
}

/// Returns the whole manifest.
#[pyfunction]
pub fn join_parts(
    python: Python<'_>,
    folder: PathBuf,
    manifests: Vec<String>,
    unchanged: u64,
) -> PyResult<String> {
    let manifests =
        manifests.iter().map(|json| serde_json::from_str(json)).collect::<Result<_, _>>();
    let manifests = manifests.map_err(|cause| raise(Error::Internal(cause.to_string())))?;
    python
        .detach(|| tabdelta::internal::join_parts(&folder, manifests, unchanged))
        .map(|whole| json!(whole).to_string())
        .map_err(raise)
}
