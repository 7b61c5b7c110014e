//! Comparing only the table's rows that have certain keys.

use tabdelta_core::{Diff, fold_name};
use tabdelta_load::Target;

use super::pipeline::drifted;
use crate::{Options, Progress, Result, Source};

/// Fails if the table has found one of some rows under another's key, as a collation can. So many
/// rows are `expected` to have none of the keys.
pub(super) fn refuse_strangers(
    target: &dyn Target,
    rows: &dyn Source,
    keys: &dyn Source,
    expected: u64,
    progress: &Progress,
) -> Result<()> {
    match count_strangers(target, rows, keys, progress)? {
        strangers if strangers <= expected => Ok(()),
        _ => Err(drifted(target, "it takes two of the source's keys for one")),
    }
}

/// How many of some rows have none of these keys.
pub(super) fn count_strangers(
    target: &dyn Target,
    rows: &dyn Source,
    keys: &dyn Source,
    progress: &Progress,
) -> Result<u64> {
    let (options, schema) = (target.comparison(), rows.schema());
    let mut others: Vec<String> =
        schema.fields().iter().map(|field| field.name().clone()).collect();
    others.retain(|name| options.key.iter().all(|key| fold_name(key) != fold_name(name)));
    let options = Options {
        no_key: true,
        exclude: others,
        no_before: true,
        ..options.keyed_within(Vec::new(), &keys.schema())
    };
    Ok(Diff::new(rows, keys, &options)?.run(None, &progress.unreported())?.counts.deletes)
}
