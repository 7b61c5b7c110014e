//! Turns two schemas and the options into the plan of one diff.

use std::sync::Arc;

use arrow_array::timezone::Tz;
use arrow_schema::{Field, Schema, SchemaRef};

use super::domain::Mismatch;
use super::names::{Pair, find_column, fold_name, pair_names};
use super::{Domain, Tag, is_loose};
use crate::{Error, Options, Result, Retyped, Rules, SchemaChanges, Side, Source, TableName};

/// Which columns are read, which are compared, and as what. Arrays are indexed by [`Side`].
#[derive(Debug)]
pub struct Plan {
    /// The positions, in each source, of the columns that are not excluded.
    pub(crate) carried: [Vec<usize>; 2],
    /// The schemas of those columns.
    pub(crate) schemas: [SchemaRef; 2],
    /// The columns that identify a row. Without a key, every compared column does.
    pub(crate) identity: Vec<Compared>,
    /// The other compared columns.
    pub(crate) values: Vec<Compared>,
    /// Whether equal rows have equal images, so that passes can hash whole records.
    pub(crate) by_record: bool,
    pub(crate) old_is_digest: bool,
    /// Whether the old versions of updated rows are wanted, and can be had.
    pub(crate) has_before: bool,
    pub(crate) seed: u64,
    pub(crate) changes: SchemaChanges,
    pub(crate) rules: Rules,
}

/// A column that both sides have.
#[derive(Debug)]
pub(crate) struct Compared {
    /// Its name in NEW.
    pub name: String,
    /// Its position among each side's carried columns.
    pub positions: [usize; 2],
    pub domain: Domain,
    /// Whether text that is no value of the domain is compared as text.
    pub is_loose: bool,
    /// Whether each side's values are literals that stand for what is compared.
    pub is_quoted: [bool; 2],
}

impl Plan {
    /// Matches the columns of two tables.
    pub fn new(sources: [&dyn Source; 2], options: &Options) -> Result<Plan> {
        let columns = Columns::pair(sources)?;
        let zone = options.timezone.as_deref().map(parse_zone).transpose()?;
        let mut key = columns.find_all("-k", &options.key)?;
        // A digest does not have the columns that it left out, and NEW may have dropped them since.
        let left_out = sources[0]
            .digest()
            .map(|digest| [&digest.rules.ignore[..], &digest.rules.exclude].concat())
            .unwrap_or_default();
        let is_gone = |name: &String| {
            left_out.iter().any(|known| fold_name(known) == fold_name(name))
                && columns.find("", name).is_err()
        };
        let still_present = |names: &[String]| {
            names.iter().filter(|name| !is_gone(name)).cloned().collect::<Vec<_>>()
        };
        let ignore = columns.find_all("--ignore", &still_present(&options.ignore))?;
        let exclude = columns.find_all("--exclude", &still_present(&options.exclude))?;
        if key.is_empty() && !options.no_key {
            let is_compared = |pair: &Pair| {
                !pair.contains(&None) && !ignore.contains(pair) && !exclude.contains(pair)
            };
            let mut declared = sources[..1]
                .iter()
                .filter(|old| old.digest().is_some())
                .chain(sources.iter().rev())
                .filter_map(|source| columns.find_all("-k", &source.primary_key()).ok());
            key = declared
                .find(|key| !key.is_empty() && key.iter().all(is_compared))
                .unwrap_or_default();
        }
        if options.no_key && !key.is_empty() {
            return Err(Error::InvalidOptions("give -k or --no-key, not both".into()));
        }
        for &pair in &key {
            columns.require_on_both_sides(pair)?;
            if ignore.contains(&pair) || exclude.contains(&pair) {
                let name = columns.name(pair);
                return Err(Error::InvalidOptions(format!(
                    "{name:?} is part of the key, so it can't be ignored or excluded"
                )));
            }
        }

        let kept: Vec<Pair> =
            columns.pairs.iter().copied().filter(|pair| !exclude.contains(pair)).collect();
        let carried = [0, 1].map(|side| {
            let mut positions: Vec<usize> = kept.iter().filter_map(|pair| pair[side]).collect();
            positions.sort_unstable();
            positions
        });
        let compare = |pair: &Pair| columns.compared(*pair, &carried, zone).transpose();
        let is_value = |pair: &&Pair| !key.contains(pair) && !ignore.contains(pair);
        let mut identity = key.iter().filter_map(compare).collect::<Result<Vec<_>>>()?;
        let mut values =
            kept.iter().filter(is_value).filter_map(compare).collect::<Result<Vec<_>>>()?;
        if options.no_key {
            identity = std::mem::take(&mut values);
        }
        if identity.is_empty() && values.is_empty() {
            return Err(Error::InvalidOptions(
                "OLD and NEW have no column in common that is left to compare".into(),
            ));
        }

        let [old_dialect, new_dialect] =
            sources.map(|source| source.records().map(|records| records.dialect()));
        let is_plain = |column: &Compared| {
            column.positions[0] == column.positions[1] && matches!(column.domain, Domain::Bytes)
        };
        let plain = identity.iter().chain(&values).filter(|column| is_plain(column)).count();
        let by_record = old_dialect.is_some()
            && old_dialect == new_dialect
            && plain == columns.pairs.len()
            && !key.is_empty();

        let names = |pairs: &[Pair]| pairs.iter().map(|&pair| columns.name(pair).into()).collect();
        let mut plan = Plan {
            schemas: [0, 1].map(|side| {
                // A table's own metadata, such as pandas' index range, is untrue of some of its rows.
                let fields =
                    carried[side].iter().map(|&at| columns.schemas[side].fields()[at].clone());
                Arc::new(Schema::new(fields.collect::<Vec<_>>()))
            }),
            carried,
            identity,
            values,
            by_record,
            old_is_digest: false,
            has_before: !options.no_before,
            seed: options.tuning.seed,
            changes: columns.changes(&kept),
            rules: Rules {
                key: names(&key),
                ignore: names(&ignore),
                exclude: names(&exclude),
                timezone: options.timezone.clone(),
                empty_is_null: sources.iter().any(|source| source.empty_is_null()),
            },
        };
        match sources.map(|source| source.digest()) {
            [_, Some(_)] => Err(Error::InvalidOptions(format!(
                "{} is a digest, which can only stand in for OLD",
                sources[1].name()
            ))),
            [Some(digest), None] => plan
                .adopt(digest, &columns.schemas[0], sources[0].name(), sources[1].empty_is_null())
                .map(|()| plan),
            [None, None] => Ok(plan),
        }
    }

    /// The key's positions among a side's carried columns.
    pub(crate) fn key_positions(&self, side: Side) -> Vec<usize> {
        let key = &self.identity[..self.rules.key.len()];
        key.iter().map(|column| column.positions[side as usize]).collect()
    }
}

/// Reads a zone's name or an offset.
pub fn parse_zone(name: &str) -> Result<Tz> {
    name.parse().map_err(|_| {
        Error::InvalidOptions(format!(
            "--timezone: {name:?} is not a zone such as UTC, Europe/Oslo or +01:00"
        ))
    })
}

/// Every column of either table, paired by name.
struct Columns {
    tables: [TableName; 2],
    schemas: [SchemaRef; 2],
    pairs: Vec<Pair>,
}

impl Columns {
    fn pair(sources: [&dyn Source; 2]) -> Result<Self> {
        let tables = [Side::Old, Side::New]
            .map(|side| TableName { side, name: sources[side as usize].name().into() });
        let schemas = sources.map(|source| source.schema());
        let pairs = pair_names(&names(&schemas[0]), &names(&schemas[1]))
            .map_err(|clash| clash.into_error(|side| tables[side as usize].clone()))?;
        Ok(Columns { tables, schemas, pairs })
    }

    /// The column's fields, NEW's last.
    fn fields(&self, pair: Pair) -> impl Iterator<Item = &Field> {
        pair.into_iter().zip(&self.schemas).filter_map(|(at, schema)| Some(schema.field(at?)))
    }

    fn name(&self, pair: Pair) -> &str {
        self.fields(pair).last().map_or("", |field| field.name())
    }

    fn find_all(&self, option: &'static str, typed: &[String]) -> Result<Vec<Pair>> {
        let mut found = Vec::new();
        for name in typed {
            let pair = self.find(option, name)?;
            if !found.contains(&pair) {
                found.push(pair);
            }
        }
        Ok(found)
    }

    fn find(&self, option: &'static str, typed: &str) -> Result<Pair> {
        let in_old =
            |pair: &&Pair| self.fields(**pair).next().is_some_and(|field| field.name() == typed);
        if let Some(&pair) = self.pairs.iter().find(in_old) {
            return Ok(pair);
        }
        let all: Vec<&str> = self.pairs.iter().map(|&pair| self.name(pair)).collect();
        let [old, new] = &self.tables;
        Ok(self.pairs[find_column(option, typed, &all, &format!("{old} or {new}"))?])
    }

    fn require_on_both_sides(&self, pair: Pair) -> Result<()> {
        let Some(side) = pair.iter().position(Option::is_none) else { return Ok(()) };
        let others = names(&self.schemas[side])
            .into_iter()
            .filter(|name| fold_name(name) != fold_name(self.name(pair)));
        find_column(
            "-k",
            self.name(pair),
            &others.collect::<Vec<_>>(),
            &self.tables[side].to_string(),
        )
        .map(drop)
    }

    fn compared(
        &self,
        pair: Pair,
        carried: &[Vec<usize>; 2],
        zone: Option<Tz>,
    ) -> Result<Option<Compared>> {
        let [Some(in_old), Some(in_new)] = pair else { return Ok(None) };
        let (old, new) = (self.schemas[0].field(in_old), self.schemas[1].field(in_new));
        let domain = Domain::common(old, new, zone).map_err(|mismatch| {
            let column = new.name().clone();
            match mismatch {
                Mismatch::NeedsTimezone { instants } => Error::NeedsTimezone { column, instants },
                Mismatch::NoCommonMeaning => Error::Incomparable {
                    column,
                    old: old.data_type().to_string(),
                    new: new.data_type().to_string(),
                },
            }
        })?;
        let among_carried = |side: usize, at| carried[side].partition_point(|&other| other < at);
        let positions = [among_carried(0, in_old), among_carried(1, in_new)];
        let is_mixed = [old, new].map(|field| Tag::of(field) == Some(Tag::Mixed));
        let is_quoted = if is_mixed == [true; 2] { [false; 2] } else { is_mixed };
        Ok(Some(Compared {
            name: new.name().clone(),
            positions,
            domain,
            is_loose: is_loose(old) || is_loose(new),
            is_quoted,
        }))
    }

    fn changes(&self, kept: &[Pair]) -> SchemaChanges {
        let mut changes = SchemaChanges::default();
        for &pair in kept {
            let column = self.name(pair).to_string();
            let types: Vec<_> = self.fields(pair).map(Field::data_type).collect();
            match types[..] {
                [old, new] if old.equals_datatype(new) => {}
                [old, new] => changes.retyped.push(Retyped {
                    column,
                    old: old.to_string(),
                    new: new.to_string(),
                }),
                _ if pair[0].is_some() => changes.only_in_old.push(column),
                _ => changes.only_in_new.push(column),
            }
        }
        changes
    }
}

fn names(schema: &Schema) -> Vec<&str> {
    schema.fields().iter().map(|field| field.name().as_str()).collect()
}
