//! Which of a source's columns go into which of a table's, and which are the key.

use std::sync::Arc;

use arrow_schema::FieldRef;
use tabdelta_core::{
    BoxError, Options, Result, Source, Zone, find_column, fold_name, match_columns, parse_zone,
};

use crate::{LoadOptions, Outline, Refusal};

/// A source's columns, paired with a table's.
#[derive(Default)]
pub struct Matching {
    /// The source's columns that are loaded, in its order.
    pub columns: Vec<Matched>,
    /// The positions of the key's columns among those.
    pub key: Vec<usize>,
    /// The zone in which each of the mode's markers is written, if it has none of its own.
    pub marker_zones: Vec<Option<Zone>>,
    /// The options under which the table is compared with the source.
    pub comparison: Options,
}

/// One loaded column.
pub struct Matched {
    /// Its field in the source.
    pub from: FieldRef,
    /// Its position in the table, unless it has to be made.
    pub position: Option<usize>,
    /// Whether it is written but not compared.
    pub is_ignored: bool,
    /// The zone of its times that have none.
    pub zone: Option<Zone>,
}

impl Matching {
    /// The key is the one given, else the source's, else the table's.
    pub fn new(
        table: &Outline,
        source: &dyn Source,
        comparison: &Options,
        options: &LoadOptions,
    ) -> Result<Matching, BoxError> {
        if !table.exists && !options.create {
            return Err(Refusal::MissingTable.into());
        }
        let (schema, policy) = (source.schema(), options.mode.policy());
        let theirs: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        let ours: Vec<&str> = table.columns.iter().map(String::as_str).collect();
        let find = |option, name: &String| find_column(option, name, &theirs, source.name());
        // A column that only the table has is never compared, so naming it changes nothing.
        let find_all = |option, names: &[String]| -> Result<Vec<usize>> {
            let is_ours_alone =
                |name| find(option, name).is_err() && find_column(option, name, &ours, "").is_ok();
            let shared = names.iter().filter(|name| !is_ours_alone(name));
            shared.map(|name| find(option, name)).collect()
        };
        let mut excluded = find_all("--exclude", &comparison.exclude)?;
        let ignored = find_all("--ignore", &comparison.ignore)?;
        let markers = options.markers(policy.keeps);
        let is_marker = |name: &str| markers.iter().any(|own| fold_name(own) == fold_name(name));
        let usable = |names: Vec<String>| {
            let is_compared = |at: &usize| !excluded.contains(at) && !ignored.contains(at);
            let found = names.iter().map(|name| find("-k", name).ok().filter(is_compared));
            found.collect::<Option<Vec<_>>>().filter(|found| !found.is_empty())
        };
        let own_key = table.primary_key.iter().filter(|name| !is_marker(name)).cloned().collect();
        let key = match &comparison.key[..] {
            [] => usable(source.primary_key()).or(usable(own_key)).unwrap_or_default(),
            given => given.iter().map(|name| find("-k", name)).collect::<Result<_>>()?,
        };

        let partners = match_columns(&ours, &theirs, source.name())?;
        let is_generated =
            |at: usize| partners[at].is_some_and(|at| table.generated.contains(&table.columns[at]));
        excluded.extend((0..theirs.len()).filter(|at| is_generated(*at) && !key.contains(at)));
        let kept: Vec<usize> = (0..theirs.len()).filter(|at| !excluded.contains(at)).collect();
        let names = |positions: &[usize]| -> Vec<String> {
            positions.iter().map(|&at| theirs[at].into()).collect()
        };
        if let Some(name) = names(&kept).iter().find(|name| is_marker(name)) {
            return Err(format!("the source has a column {name:?}, which this mode keeps for itself; exclude it, or give the mode another").into());
        }
        let missing: Vec<usize> =
            kept.iter().copied().filter(|&at| partners[at].is_none()).collect();
        if table.exists && !options.add_columns && !missing.is_empty() {
            return Err(Refusal::MissingColumns(names(&missing)).into());
        }

        let zone = |name: &str| comparison.timezone_of(name).map(parse_zone).transpose();
        let column = |&at: &usize| {
            Ok(Matched {
                from: Arc::new(comparison.declare(schema.field(at), key.contains(&at))),
                position: partners[at],
                is_ignored: ignored.contains(&at),
                zone: zone(theirs[at])?,
            })
        };
        let mut rules = comparison.columns.clone();
        rules.retain(|rule| !rule.column.as_deref().is_some_and(is_marker));
        Ok(Matching {
            columns: kept.iter().map(column).collect::<Result<_>>()?,
            key: key.iter().filter_map(|at| kept.iter().position(|kept| kept == at)).collect(),
            marker_zones: markers.iter().map(|name| zone(name)).collect::<Result<_>>()?,
            comparison: Options {
                key: names(&key),
                no_key: key.is_empty() && !policy.compares(),
                ignore: names(&ignored),
                exclude: names(&excluded),
                columns: rules,
                ..comparison.clone()
            },
        })
    }
}
