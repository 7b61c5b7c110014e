//! Compares the two versions of updated rows, cell by cell, with any tolerances.

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_cast::display::array_value_to_string;
use arrow_schema::{DataType, Field};

use crate::cell::{Cell, Encoder, NULL};
use crate::rules::{Compared, Nearness, Plan};
use crate::{Side, plainly_spelled};

/// For each compared non-key column, the rows in which it differs. The batches are aligned.
pub(super) fn changed_cells(plan: &Plan, versions: [&RecordBatch; 2]) -> Vec<BooleanBuffer> {
    plan.values.iter().map(|column| changed_in(column, versions, plan.seed)).collect()
}

fn changed_in(column: &Compared, versions: [&RecordBatch; 2], seed: u64) -> BooleanBuffer {
    let (rows, arrays) =
        (versions[0].num_rows(), [0, 1].map(|side| versions[side].column(column.positions[side])));
    let [old, new] = [Side::Old, Side::New]
        .map(|side| Encoder::of_column(column, side, seed).cells(arrays[side as usize], 0..rows));
    let numbers = Nearness::of(&column.rule).filter(|_| old != new).map(|nearness| {
        (
            nearness,
            [0, 1].map(|side| {
                Numbers::of(versions[side].schema_ref().field(column.positions[side]), arrays[side])
            }),
        )
    });
    let is_near = |row: usize| match (&numbers, column.rule.time_tol) {
        _ if old[row] == NULL || new[row] == NULL => false,
        (Some((nearness, [old, new])), _) => {
            let roughly = old
                .double(row)
                .zip(new.double(row))
                .and_then(|(a, b)| nearness.by_doubles(a, b, old.error.max(new.error)));
            roughly.unwrap_or_else(|| nearness.by_decimals(&old.text(row), &new.text(row)))
        }
        (_, Some(most)) => distance(old[row], new[row]) <= most.0.as_nanos(),
        _ => false,
    };
    BooleanBuffer::collect_bool(rows, |row| old[row] != new[row] && !is_near(row))
}

/// The cells of times are nanoseconds. Any other cell is a hash, and far from everything.
fn distance(old: Cell, new: Cell) -> u128 {
    (old as i128).abs_diff(new as i128)
}

/// One side's numbers, as they are and as doubles.
struct Numbers {
    exact: ArrayRef,
    doubles: Option<ArrayRef>,
    /// How far a double may be from the value's shortest decimal, as a share of it, with room to spare.
    error: f64,
}

impl Numbers {
    fn of(field: &Field, array: &ArrayRef) -> Numbers {
        let exact = plainly_spelled(field, array).unwrap_or_else(|_| array.clone());
        let error = match array.data_type() {
            DataType::Float32 => 1e-6,
            exact
                if exact.is_string()
                    || exact.is_integer()
                    || exact.is_decimal()
                    || *exact == DataType::Float64 =>
            {
                1e-14
            }
            _ => 1e-2,
        };
        Numbers { doubles: arrow_cast::cast(&exact, &DataType::Float64).ok(), exact, error }
    }

    fn double(&self, row: usize) -> Option<f64> {
        let doubles = self.doubles.as_ref()?.as_primitive::<Float64Type>();
        doubles.is_valid(row).then(|| doubles.value(row))
    }

    fn text(&self, row: usize) -> String {
        array_value_to_string(&self.exact, row).unwrap_or_default()
    }
}
