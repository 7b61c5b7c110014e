//! A change set that was folded from events says how each key ends, but not how the table has it.

use tabdelta_core::{Diff, RowStore, Rows, read_all};
use tabdelta_db::{Changes, Target};

use crate::{ChangeKind, Error, Options, Progress, Result, Summary};

/// The changes that give the table's rows that final state. A snapshot or an overlap may have loaded some.
pub(super) fn classify(
    target: &Target<'_>,
    changes: Changes<'_>,
    progress: &Progress,
) -> Result<(RowStore, Summary)> {
    let (Changes { inserts, updates, deletes, counts, .. }, options) =
        (changes, target.comparison());
    let alive = Rows::new(inserts.name(), inserts.schema(), inserts.empty_is_null(), options);
    for batch in read_all(inserts).chain(read_all(updates)) {
        alive.push(batch.map_err(|error| Error::ChangeSet {
            path: inserts.name().into(),
            cause: error.cause,
        })?)?;
    }
    let rows = target
        .rows_with_keys(&[(&alive, counts.inserts + counts.updates), (deletes, counts.deletes)])?;
    let options = Options { sample_rows: 0, ..options.clone() };
    let diff = Diff::new(&rows, &alive, &options)?;
    let store = RowStore::new(&diff);
    let summary = diff.run(Some(&store), progress)?;
    if summary.counts.deletes > 0
        && target.count_strangers(store.source(ChangeKind::Deletes), deletes)? > 0
    {
        return Err(target.drifted("it takes two of the keys for one"));
    }
    Ok((store, summary))
}
