//! Every column of either table, paired by name.

use std::collections::BTreeMap;

use arrow_schema::Field;

use super::names::{Pair, find_column, fold_name, pair_names};
use crate::{Error, Result, Retyped, SchemaChanges, Side, Source, TableName};

pub(super) struct Columns {
    pub tables: [TableName; 2],
    pub fields: [Vec<Field>; 2],
    pub pairs: Vec<Pair>,
    /// The names in OLD that `--map` paired, with their names in NEW.
    pub mapped: BTreeMap<String, String>,
    /// For each table, what may be amiss in how it was read, if it lacks a column.
    advice: [Option<&'static str>; 2],
}

impl Columns {
    pub fn pair(sources: [&dyn Source; 2], map: &BTreeMap<String, String>) -> Result<Self> {
        let tables = [Side::Old, Side::New]
            .map(|side| TableName { side, name: sources[side as usize].name().into() });
        let fields: [Vec<Field>; 2] = sources.map(|source| {
            source.schema().fields().iter().map(|field| field.as_ref().clone()).collect()
        });
        let [old, new] = fields.each_ref().map(|fields| names(fields));
        let (mut renamed, mut mapped) = (old.clone(), BTreeMap::new());
        for (from, to) in map {
            let from = find_column("--map", from, &old, &tables[0].to_string())?;
            renamed[from] = new[find_column("--map", to, &new, &tables[1].to_string())?];
            mapped.insert(old[from].into(), renamed[from].into());
        }
        let pairs = pair_names(&renamed, &new)
            .map_err(|clash| clash.into_error(|side| tables[side as usize].clone()))?;
        Ok(Columns {
            tables,
            fields,
            pairs,
            mapped,
            advice: sources.map(|source| source.text_format()?.advice),
        })
    }

    /// The column's fields, NEW's last.
    fn fields(&self, pair: Pair) -> impl Iterator<Item = &Field> {
        pair.into_iter().zip(&self.fields).filter_map(|(at, fields)| Some(&fields[at?]))
    }

    pub fn name(&self, pair: Pair) -> &str {
        self.fields(pair).last().map_or("", |field| field.name())
    }

    pub fn find_all(&self, option: &'static str, typed: &[String]) -> Result<Vec<Pair>> {
        let mut found = Vec::new();
        for name in typed {
            let pair = self.find(option, name)?;
            if !found.contains(&pair) {
                found.push(pair);
            }
        }
        Ok(found)
    }

    /// By its name on either side.
    pub fn find(&self, option: &'static str, typed: &str) -> Result<Pair> {
        let in_old = |is_named: &dyn Fn(&str) -> bool| {
            self.pairs
                .iter()
                .copied()
                .find(|pair| self.fields(*pair).next().is_some_and(|field| is_named(field.name())))
        };
        if let Some(pair) = in_old(&|name| name == typed) {
            return Ok(pair);
        }
        let all: Vec<&str> = self.pairs.iter().map(|&pair| self.name(pair)).collect();
        let [old, new] = &self.tables;
        match find_column(option, typed, &all, &format!("{old} or {new}")) {
            Err(unknown @ Error::UnknownColumn { .. }) => {
                in_old(&|name| fold_name(name) == fold_name(typed))
                    .ok_or(advised(unknown, self.advice[0].or(self.advice[1])))
            }
            found => Ok(self.pairs[found?]),
        }
    }

    pub fn require_on_both_sides(&self, pair: Pair) -> Result<()> {
        let Some(side) = pair.iter().position(Option::is_none) else { return Ok(()) };
        let mut others = names(&self.fields[side]);
        others.retain(|name| fold_name(name) != fold_name(self.name(pair)));
        find_column("-k", self.name(pair), &others, &self.tables[side].to_string())
            .map(drop)
            .map_err(|unknown| advised(unknown, self.advice[side]))
    }

    pub fn changes(&self, kept: &[Pair]) -> SchemaChanges {
        let mut changes = SchemaChanges::default();
        for &pair in kept {
            let column = self.name(pair).to_string();
            let types: Vec<_> = self.fields(pair).map(Field::data_type).collect();
            match types[..] {
                [old, new] if old.equals_datatype(new) => {}
                [old, new] => changes.retyped.push(Retyped {
                    column,
                    old: type_name(old),
                    new: type_name(new),
                }),
                _ if pair[0].is_some() => changes.only_in_old.push(column),
                _ => changes.only_in_new.push(column),
            }
        }
        changes
    }
}

fn names(fields: &[Field]) -> Vec<&str> {
    fields.iter().map(|field| field.name().as_str()).collect()
}

/// Arrow's own text for a list has its items' metadata in it.
fn type_name(data_type: &arrow_schema::DataType) -> String {
    match data_type {
        arrow_schema::DataType::List(item) if !item.metadata().is_empty() => {
            format!("List({})", type_name(item.data_type()))
        }
        other => other.to_string(),
    }
}

fn advised(mut error: Error, given: Option<&'static str>) -> Error {
    if let Error::UnknownColumn { advice, .. } = &mut error {
        *advice = given;
    }
    error
}
