//! Comparing only the table's rows that have certain keys.

use tabdelta_core::{Diff, fold_name};
use tabdelta_load::Target;

use super::pipeline::drifted;
use crate::{Options, Progress, Result, Source};

/// Fails if the table has found one of some rows under another's key, as a collation can.
pub(super) fn refuse_strangers(
    target: &dyn Target,
    rows: &dyn Source,
    keys: &dyn Source,
    progress: &Progress,
) -> Result<()> {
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
    match Diff::new(rows, keys, &options)?.run(None, &progress.unreported())?.counts.deletes {
        0 => Ok(()),
        _ => Err(drifted(target, "it takes two of the source's keys for one")),
    }
}
