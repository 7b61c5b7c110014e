//! The plan of a diff whose OLD is a digest. NEW must be hashed exactly as the digest was, or every
//! row would look updated.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};

use super::tags::{is_untyped_text, type_name};
use super::{ColumnRule, Domain, Kind, Plan, Tag, fold_name, has_exact_nulls};
use crate::{DigestInfo, Error, Result, Rules, Side};

const OLD: usize = Side::Old as usize;
const NEW: usize = Side::New as usize;

impl Plan {
    pub(crate) fn order_for_digest(&mut self) {
        self.values.sort_by_cached_key(|column| {
            let name = self.schemas[OLD].field(column.positions[OLD]).name();
            (fold_name(name), name.clone())
        });
    }

    /// A digest hashed the strings inside JSON as they are, unless its rules say otherwise. At worst
    /// a row is then an update that `--trim` or `--ignore-case` would have spared.
    fn leave_json_as_stored(&mut self, digest: &DigestInfo) {
        let all = self.identity.iter_mut().chain(&mut self.values);
        for column in all.filter(|column| matches!(column.domain, Domain::Json)) {
            let is_own = |rule: &ColumnRule| {
                rule.column.as_deref().map(fold_name) == Some(fold_name(&column.name))
            };
            if !digest
                .rules
                .columns
                .iter()
                .any(|rule| is_own(rule) && (rule.trim || rule.ignore_case))
            {
                for rule in self
                    .rules
                    .columns
                    .iter_mut()
                    .filter(|rule| is_own(rule))
                    .chain([&mut column.rule])
                {
                    (rule.trim, rule.ignore_case) = (false, false);
                }
            }
        }
    }

    /// Takes a plan made from the columns that the digest describes, and leaves OLD only its key.
    pub(super) fn adopt(
        &mut self,
        digest: &DigestInfo,
        stored: &Schema,
        name: &str,
        new_empty_is_null: bool,
    ) -> Result<()> {
        let refuse =
            |difference: String| Err(Error::DigestMismatch { digest: name.into(), difference });
        let sorted =
            |names: &[String]| names.iter().map(|name| fold_name(name)).collect::<BTreeSet<_>>();
        if sorted(&self.rules.key) != sorted(&digest.rules.key) {
            return refuse(format!("its key is {:?}", digest.rules.key));
        }
        let compared: Vec<usize> = self
            .identity
            .iter()
            .chain(&self.values)
            .map(|column| self.carried[OLD][column.positions[OLD]])
            .collect();
        let lost: Vec<_> = (0..stored.fields().len())
            .filter(|at| !compared.contains(at))
            .map(|at| stored.field(at).name())
            .collect();
        if !lost.is_empty() {
            return refuse(format!(
                "it covers the columns {lost:?}, which NEW lacks or this diff leaves out"
            ));
        }
        let gained: Vec<_> = self
            .changes
            .only_in_new
            .iter()
            .filter(|name| !self.rules.ignore.contains(name))
            .collect();
        if !gained.is_empty() {
            return refuse(format!(
                "it does not cover NEW's columns {gained:?}; leave them out with --ignore or --exclude"
            ));
        }
        if digest.rules.empty_is_null != new_empty_is_null {
            return refuse("one of its source and NEW is a text file, where NULL and empty text are one value, and the other is not".into());
        }
        self.leave_json_as_stored(digest);
        let in_force = |rules: &Rules| {
            let described = rules.columns.iter().flat_map(|rule| {
                let column = fold_name(rule.column.as_deref().unwrap_or_default());
                rule.flags().into_iter().map(move |flag| format!("--{flag} for {column}"))
            });
            described.filter(|flag| !flag.starts_with("--timezone")).collect::<BTreeSet<_>>()
        };
        let (then, now) = (in_force(&digest.rules), in_force(&self.rules));
        if let Some(flag) = then.symmetric_difference(&now).next() {
            return refuse(format!(
                "it was made {} {flag}",
                if then.contains(flag) { "with" } else { "without" }
            ));
        }
        if !self.rules.map.is_empty() {
            return refuse("its columns can't be renamed with --map".into());
        }
        for column in &mut self.values {
            let [old, new] =
                [OLD, NEW].map(|side| self.schemas[side].field(column.positions[side]));
            let is_mixed = [old, new].map(|field| Tag::of(field) == Some(Tag::Mixed));
            if has_exact_nulls(old) != has_exact_nulls(new) {
                return refuse(format!("--null was given otherwise for column {:?}", column.name));
            } else if column.rule.kind == Some(Kind::Text) {
                continue;
            }
            match stored_domain(&column.domain, old, new).filter(|_| is_mixed[OLD] == is_mixed[NEW])
            {
                Some(domain) => {
                    // A time that has left the day is then a difference, or the digest's very text.
                    column.is_loose |=
                        matches!((&column.domain, &domain), (Domain::Duration, Domain::TimeOfDay));
                    column.domain = domain;
                }
                None => {
                    return refuse(format!(
                        "column {:?} was {} and is now {}",
                        column.name,
                        type_name(old),
                        type_name(new)
                    ));
                }
            }
        }
        self.order_for_digest();
        let mut key = self.key_positions(Side::Old);
        key.sort_unstable();
        self.identity.iter_mut().for_each(|column| {
            column.positions[OLD] = key.partition_point(|&at| at < column.positions[OLD])
        });
        self.schemas[OLD] = Arc::new(Schema::new(
            key.iter().map(|&at| self.schemas[OLD].field(at).clone()).collect::<Vec<_>>(),
        ));
        self.carried[OLD] = key.iter().map(|&at| self.carried[OLD][at]).collect();
        self.changes.only_in_new.clear();
        (self.seed, self.has_before, self.old_is_digest) = (digest.seed, false, true);
        Ok(())
    }
}

/// The domain in which NEW gives the cells that the digest's column did. `pair` is that of the two.
fn stored_domain(pair: &Domain, old: &Field, new: &Field) -> Option<Domain> {
    use Tag::*;
    let own = Domain::common(old, old, None).ok()?;
    match (&own, Tag::of(new), new.data_type()) {
        // A database's text for these was once read without a tag.
        (Domain::Bytes, Some(Interval | Elapsed | ZonedTime | Array | Range | Multirange), _)
            if is_untyped_text(old) =>
        {
            Some(own)
        }
        // The digest may have hashed `25:30:00` as text, which a duration can't give.
        (Domain::TimeOfDay, _, DataType::Duration(_)) if old.data_type().is_string() => None,
        _ => pair.as_stored(&own),
    }
}

impl Domain {
    /// This domain of a pair, changed to give the cells of `stored`, which OLD had against itself.
    fn as_stored(&self, stored: &Domain) -> Option<Domain> {
        use Domain::*;
        let members = |pair: &[super::Member], stored: &[super::Member]| {
            let member = |own: &super::Member| {
                let paired =
                    pair.iter().find(|member| member.positions[OLD] == own.positions[OLD])?;
                Some(super::Member {
                    name: paired.name.clone(),
                    positions: paired.positions,
                    domain: paired.domain.as_stored(&own.domain)?,
                })
            };
            stored
                .iter()
                .map(member)
                .collect::<Option<Vec<_>>>()
                .filter(|_| pair.len() == stored.len())
        };
        Some(match (self, stored) {
            // NULL has one cell in every domain.
            (_, Null) => self.clone(),
            // A finer number is hashed, so any scale is exact.
            (&Number { floats, .. }, &Number { scale, .. }) => Number { scale, floats },
            (Duration, TimeOfDay) | (Interval, Duration) | (InnerJson, Json) => stored.clone(),
            (EscapedBytes, Bytes) => EscapedBytes,
            (List(pair), List(own)) => List(pair.as_stored(own)?.into()),
            (Array(pair), List(own) | Array(own)) => Array(pair.as_stored(own)?.into()),
            (Ranges(pair), Ranges(own)) if pair.step != own.step => return None,
            (Ranges(pair), Ranges(own)) => Ranges(
                super::Ranges { bounds: pair.bounds.as_stored(&own.bounds)?, ..**own }.into(),
            ),
            (Map(pair), Map(own)) => {
                Map([pair[0].as_stored(&own[0])?, pair[1].as_stored(&own[1])?].into())
            }
            (Struct(pair), Struct(own)) => Struct(members(pair, own)?),
            (Union(pair), Union(own)) => Union(members(pair, own)?),
            _ => {
                return (std::mem::discriminant(self) == std::mem::discriminant(stored))
                    .then(|| self.clone());
            }
        })
    }
}
