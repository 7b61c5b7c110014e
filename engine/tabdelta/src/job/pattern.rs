//! Turns an entry whose table has a `*` into one entry for each table that it matches.

use std::collections::BTreeMap;

use glob::{MatchOptions, Pattern};
use tabdelta_core::fold_name;
use tabdelta_db::{Address, Listed, list_tables};
use tabdelta_load::Patience;

use super::file::{Item, JobFile, Section};
use super::lookalikes::refuse_lookalikes;
use crate::flags::column_names;
use crate::flags::named::{Setting, unknown};
use crate::{Result, Table};

/// The keys of a pattern that apply only to the tables that have their columns.
const COLUMN_LISTS: [&str; 2] = ["ignore", "exclude"];

/// The keys that name what an entry writes.
const OUTPUTS: [&str; 4] = ["output", "report", "rejects", "save_digest"];

/// One table of a job.
pub(super) struct Expanded {
    pub section: Section,
    /// OLD and NEW. A diff's pattern may find a table on one side only.
    pub tables: [Option<Table<'static>>; 2],
    /// The name of the pattern that it came from.
    pub pattern: Option<String>,
    /// Whether that found its source to have no primary key.
    pub lacks_key: bool,
}

/// The keys of an entry's OLD and NEW.
pub(super) fn sides(section: &Section) -> [&'static str; 2] {
    if section.get("from").or(section.get("to")).is_some() {
        ["to", "from"]
    } else {
        ["old", "new"]
    }
}

/// An entry without addresses of its own refines the table of its name in a pattern. If there is
/// none, that is a mistake unless `skips_strays`.
pub(super) fn expand(
    file: &JobFile,
    skips_strays: bool,
    patience: &Patience,
) -> Result<Vec<Expanded>> {
    let (mut refinements, entries): (Vec<Section>, Vec<Section>) = file
        .tables
        .iter()
        .cloned()
        .partition(|section| sides(section).iter().all(|key| section.get(key).is_none()));
    let mut expanded = Vec::new();
    for mut section in entries {
        let keys = sides(&section);
        section.inherit(file.defaults.iter().filter(|item| super::entry::suits(&item.name, keys)));
        let table = |key| {
            let address = section.text(key).ok_or_else(|| {
                file.error(section.line, format!("the entry needs {key}, an address in quotes"))
            })?;
            Table::at(address).map_err(|error| {
                file.error(section.get(key).map_or(section.line, |item| item.line), error)
            })
        };
        let tables = [table(keys[0])?, table(keys[1])?];
        match tables.each_ref().map(|table| {
            table
                .address()
                .filter(|address| address.table_name().is_some_and(|name| name.contains('*')))
        }) {
            [None, None] => expanded.push(Expanded {
                section,
                tables: tables.map(Some),
                pattern: None,
                lacks_key: false,
            }),
            [Some(old), Some(new)] => {
                expanded.extend(matches(file, &section, [old, new], &mut refinements, patience)?)
            }
            _ => return Err(file.error(
                section.line,
                "a pattern needs a * in the table of both addresses, as in erp#* and dw#stage.*",
            )),
        }
    }
    name_outputs(file, &mut expanded)?;
    let names: Vec<&String> = expanded
        .iter()
        .filter(|entry| entry.pattern.is_some())
        .map(|entry| &entry.section.name)
        .collect();
    match refinements.first().filter(|_| !skips_strays) {
        None => Ok(expanded),
        Some(Section { name, line, .. }) => Err(file.error(
            *line,
            format!(
                "the entry needs from and to, or old and new, since among the patterns {}",
                unknown("table", name, &names)
            ),
        )),
    }
}

/// Puts each entry's name in place of a `*` in what it writes, which no other entry may write too.
fn name_outputs(file: &JobFile, entries: &mut [Expanded]) -> Result<()> {
    let mut taken = BTreeMap::new();
    for Section { name, items, .. } in entries.iter_mut().map(|entry| &mut entry.section) {
        for item in items.iter_mut().filter(|item| OUTPUTS.contains(&&*item.name)) {
            let paths = match &mut item.setting {
                Setting::Text(path) => std::slice::from_mut(path),
                Setting::List(paths) => paths,
                _ => &mut [],
            };
            for path in paths {
                // A table's name must not lead into another folder.
                *path = path.replace('*', &name.replace('/', "%2F").replace("..", "%2E%2E"));
                if let Some(other) = taken.insert(path.clone(), name.clone()) {
                    return Err(file.error(item.line, format!("{other} and {name} would both write {path}; a * in the path stands for the table's name")));
                }
            }
        }
    }
    Ok(())
}

fn matches(
    file: &JobFile,
    pattern: &Section,
    [old, new]: [&Address; 2],
    refinements: &mut Vec<Section>,
    patience: &Patience,
) -> Result<Vec<Expanded>> {
    let failed = |cause: String| file.error(pattern.line, cause);
    let except = pattern.get("except").map_or(&[][..], Item::texts);
    let list = |address: &Address| {
        let is_wanted = |name: &str| {
            fits(address.table_name().unwrap_or_default(), name)
                && !except.iter().any(|unwanted| fits(unwanted, name))
        };
        list_tables(address, patience, is_wanted).map_err(|error| failed(error.to_string()))
    };
    let mut found: Vec<[Option<Listed>; 2]> =
        list(new)?.into_iter().map(|table| [None, Some(table)]).collect();
    let is_sync = sides(pattern)[0] == "to";
    for table in if is_sync { Vec::new() } else { list(old)? } {
        let wanted = fold_name(stem(old, &table.name));
        match found.iter_mut().find(|[taken, other]| {
            taken.is_none()
                && other.as_ref().is_some_and(|other| fold_name(stem(new, &other.name)) == wanted)
        }) {
            Some([slot, _]) => *slot = Some(table),
            None => found.push([Some(table), None]),
        }
    }
    if found.is_empty() {
        return Err(failed(format!("no table matches {new}")));
    }
    if is_sync {
        let sources: Vec<&Listed> = found.iter().flat_map(|[_, source]| source).collect();
        refuse_lookalikes(file, pattern, new, &sources, patience)?;
    }
    let has = |tables: &[Option<Listed>; 2], column: &String| {
        tables
            .iter()
            .flatten()
            .flat_map(|table| &table.columns)
            .any(|own| fold_name(own) == fold_name(column))
    };
    for item in COLUMN_LISTS.iter().filter_map(|key| pattern.get(key)) {
        if let Some(column) =
            listed(item).into_iter().find(|column| !found.iter().any(|tables| has(tables, column)))
        {
            return Err(
                file.error(item.line, format!("no table of the pattern has a column {column:?}"))
            );
        }
    }
    let entry = |tables: [Option<Listed>; 2]| {
        let name =
            tables.iter().flatten().last().map(|table| table.name.clone()).unwrap_or_default();
        let mut shared = pattern.items.clone();
        shared.retain(|item| item.name != "except");
        for item in shared.iter_mut().filter(|item| COLUMN_LISTS.contains(&&*item.name)) {
            item.setting = Setting::List(
                listed(item).into_iter().filter(|column| has(&tables, column)).collect(),
            );
        }
        let own = refinements
            .extract_if(.., |section| fold_name(&section.name) == fold_name(&name))
            .next();
        let mut section = Section {
            name: name.clone(),
            ..own.unwrap_or(Section { items: Vec::new(), ..pattern.clone() })
        };
        section.inherit(&shared);
        let mut addresses =
            tables.each_ref().map(|table| table.as_ref().map(|table| table.address.clone()));
        if let (true, [_, Some(source)]) = (is_sync, &tables) {
            let target = old.table_name().unwrap_or_default().replacen(
                '*',
                &with_business_name(&name, &[&name], &file.table_names),
                1,
            );
            if old.kept_of(&target) != target {
                return Err(failed(format!("the name {target:?} is too long for the target")));
            }
            addresses[0] = Some(old.with_table(&target, source.address.has_own_rows_only()));
            let renames = section
                .get("sql")
                .is_none()
                .then(|| business_names(source, file))
                .filter(|renames| !renames.is_empty());
            section.inherit(&renames.map(|renames| Item {
                name: "map".into(),
                setting: Setting::Table(renames.into_iter().collect()),
                line: pattern.line,
            }));
        }
        Ok(Expanded {
            section,
            tables: addresses.map(|address| address.map(Table::from)),
            pattern: Some(pattern.name.clone()),
            lacks_key: tables[1].as_ref().is_some_and(|table| !table.has_key),
        })
    };
    found.into_iter().map(entry).collect()
}

fn listed(item: &Item) -> Vec<String> {
    if let Setting::Text(_) = item.setting {
        column_names(item.texts())
    } else {
        item.texts().into()
    }
}

pub(super) fn fits(pattern: &str, name: &str) -> bool {
    Pattern::new(pattern).is_ok_and(|pattern| {
        pattern.matches_with(name, MatchOptions { case_sensitive: false, ..MatchOptions::new() })
    })
}

/// What the `*` of an address stands for in a table's name, so that `old_*` pairs with `new_*`.
fn stem<'a>(address: &Address, name: &'a str) -> &'a str {
    let (before, after) =
        address.table_name().and_then(|pattern| pattern.split_once('*')).unwrap_or_default();
    name.get(before.len()..name.len().saturating_sub(after.len()))
        .filter(|_| !after.contains('*'))
        .unwrap_or(name)
}

/// Each column's name in the target, with its name in the source, where they differ.
fn business_names(table: &Listed, file: &JobFile) -> BTreeMap<String, String> {
    let named = |column: &String| {
        (
            with_business_name(
                column,
                &[&format!("{}.{column}", table.name), column],
                &file.column_names,
            ),
            column.clone(),
        )
    };
    table.columns.iter().map(named).filter(|(target, source)| target != source).collect()
}

/// `F0005` and "User Defined Codes" give `F0005_USERDEFINEDCODES`, in the case of the system name.
fn with_business_name(name: &str, keys: &[&String], names: &[Item]) -> String {
    let given = keys.iter().find_map(|key| {
        names.iter().find(|item| fold_name(&item.name) == fold_name(key))?.texts().first()
    });
    let Some(words) = given
        .map(|words| words.chars().filter(|letter| letter.is_alphanumeric()).collect::<String>())
    else {
        return name.into();
    };
    format!(
        "{name}_{}",
        if name.contains(char::is_lowercase) { words.to_lowercase() } else { words.to_uppercase() }
    )
}
