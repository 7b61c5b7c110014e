//! Debezium's events as JSON Lines, with or without their schemas.

mod logical;

use std::collections::BTreeMap;
use std::io::{BufRead, Read, Write};
use std::path::Path;

use serde::Deserialize;
use serde_json::value::RawValue;
use tabdelta_core::{Options, Place, ReadError, Side, Source, find_column};

use crate::decode::{decoded, unpacked};
use crate::input::Input;
use crate::json::JsonSource;
use logical::{Described, Logical};

/// The column that holds each row's line.
pub const EVENT_LINE: &str = "tabdelta_line";

/// What stands for an unchanged TOASTed value: as text, and the start of it in Base64.
const PLACEHOLDERS: [&str; 2] =
    ["\"__debezium_unavailable_value\"", "\"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ"];

/// The rows of some events, each with its [`EVENT_LINE`].
pub struct Events {
    /// The versions that the events replace and those that they make, if there are any.
    pub images: [Option<Box<dyn Source>>; 2],
    /// Whether the old versions have every value, and not just the key.
    pub has_old_values: bool,
    /// The database, schema and table that they name, if there are any events.
    pub table: Option<[Option<String>; 3]>,
}

type Row<'a> = BTreeMap<String, &'a RawValue>;
type Encoded = BTreeMap<String, Logical>;

#[derive(Deserialize)]
struct Envelope<'a> {
    op: Option<String>,
    #[serde(borrow)]
    before: Option<&'a RawValue>,
    #[serde(borrow)]
    after: Option<&'a RawValue>,
    source: Option<Origin>,
    #[serde(borrow)]
    schema: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "present")]
    payload: Option<&'a RawValue>,
}

/// Tells a member that is `null` from one that is absent.
fn present<'de, D: serde::Deserializer<'de>>(member: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(member).map(Some)
}

#[derive(Clone, Default, Deserialize)]
struct Origin {
    connector: Option<String>,
    db: Option<String>,
    schema: Option<String>,
    table: Option<String>,
    snapshot: Option<serde_json::Value>,
}

/// Reads a file of one table's events.
pub fn open_events(path: &Path, options: &Options) -> Result<Events, ReadError> {
    let input = Input::open(path, options)?;
    let input = decoded(unpacked(&input, options)?.unwrap_or(input), None, options)?;
    let (mut table, mut columns, mut has_old_values) = (None, [None, None], true);
    each_event(&input, |_, event, _| {
        let (Origin { connector, db, schema, table: name, .. }, [old, new]) =
            (event.source.clone().unwrap_or_default(), event.images()?);
        // Our own events are named after their snapshot's file.
        let own = [db, schema, name.filter(|_| connector.as_deref() != Some("tabdelta"))];
        let mut has_same_columns = |row: &RawValue, side: Side| {
            let names: Vec<String> = members(row)?.into_keys().collect();
            Ok::<_, ReadError>(
                *columns[side as usize].get_or_insert_with(|| names.clone()) == names,
            )
        };
        if *table.get_or_insert_with(|| own.clone()) != own {
            return Err("it has the events of more than one table".into());
        } else if new.is_some_and(|row| {
            PLACEHOLDERS.iter().any(|placeholder| row.get().contains(placeholder))
        }) {
            return Err("the event lacks a large value that did not change; the source's table needs REPLICA IDENTITY FULL".into());
        } else if !new.map_or(Ok(true), |row| has_same_columns(row, Side::New))? {
            return Err("the table's columns change here, and earlier rows say nothing of the new ones; fold and load the events on either side apart".into());
        }
        if let Some(old) = old {
            // PostgreSQL's connector makes up the values that the log leaves out.
            has_old_values &= has_same_columns(old, Side::Old)?
                && event.before.is_some()
                && connector.as_deref() != Some("postgresql");
        }
        Ok(())
    })?;
    has_old_values &= match columns {
        [Some(old), Some(new)] => old == new,
        [old, _] => old.is_none_or(|old| old.len() > options.key.len()),
    };
    let open = |side: Side| -> Result<Option<Box<dyn Source>>, ReadError> {
        let write = |out: &mut dyn Write| {
            each_event(&input, |line, event, encoded| {
                let Some(row) = event.images()?[side as usize] else { return Ok(()) };
                let row =
                    plain_members(row, encoded, &options.key, side == Side::New || has_old_values)?;
                Ok(writeln!(out, "{{{row}\"{EVENT_LINE}\":{line}}}")?)
            })
        };
        match input.converted(options, write)? {
            rows if rows.len() == 0 => Ok(None),
            rows => Ok(Some(Box::new(JsonSource::open(rows, &options.key, None, false, None)?))),
        }
    };
    let images = [open(Side::Old)?, open(Side::New)?];
    input.confirm_unchanged().map(|()| Events { images, has_old_values, table })
}

fn members(row: &RawValue) -> Result<Row<'_>, ReadError> {
    Ok(serde_json::from_str(row.get()).map_err(|_| "a row of the event is no object")?)
}

/// All of a row's members or only its key's, decoded, in their order, and each with a comma.
fn plain_members(
    row: &RawValue,
    encoded: &Encoded,
    key: &[String],
    is_whole: bool,
) -> Result<String, ReadError> {
    let mut row = Vec::from_iter(members(row)?);
    // The values are slices of one line.
    row.sort_by_key(|(_, value)| value.get().as_ptr());
    let names: Vec<&str> = row.iter().map(|(name, _)| name.as_str()).collect();
    let key = key
        .iter()
        .map(|name| find_column("-k", name, &names, "the event"))
        .collect::<Result<Vec<_>, _>>()?;
    let member = |(_, (name, value)): (usize, &(String, &RawValue))| {
        let plain = encoded
            .get(name)
            .map_or(Some(value.get().into()), |logical| logical.decode(value.get()));
        Ok(format!(
            "{}:{},",
            serde_json::json!(name),
            plain.ok_or_else(|| format!("{name:?} is not what the event's schema says"))?
        ))
    };
    row.iter().enumerate().filter(|(at, _)| is_whole || key.contains(at)).map(member).collect()
}

impl<'a> Envelope<'a> {
    /// The row that it replaces, and the one that it makes. An update without the first kept its key,
    /// and an incremental snapshot reads a row that was there before the events began.
    fn images(&self) -> Result<[Option<&'a RawValue>; 2], ReadError> {
        let is_reread = self
            .source
            .as_ref()
            .and_then(|origin| origin.snapshot.as_ref())
            .is_some_and(|kind| kind == "incremental");
        match (self.op.as_deref(), self.before, self.after) {
            (Some("c" | "r"), _, Some(new)) if !is_reread => Ok([None, Some(new)]),
            (Some("u" | "r"), old, Some(new)) => Ok([old.or(Some(new)), Some(new)]),
            (Some("d"), Some(old), _) => Ok([Some(old), None]),
            (Some("t"), ..) => Err("the table was truncated, and no event names the rows that went; compare it in full".into()),
            _ => Err("it is no event of Debezium's, with op and its before or after".into()),
        }
    }
}

/// Leaves out blank lines, tombstones and messages.
fn each_event(
    input: &Input,
    mut visit: impl FnMut(u64, Envelope<'_>, &Encoded) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    let (mut reader, mut text) = (input.buffered(), String::new());
    let (mut last_schema, mut encoded) = (String::new(), Encoded::new());
    for line in 1.. {
        text.clear();
        let mut take = || -> Result<bool, ReadError> {
            let length = reader.by_ref().take(input.budget.bytes() as u64).read_line(&mut text)?;
            input.budget.admit("a record", length)?;
            let json = Some(text.trim_start_matches('\u{feff}').trim())
                .filter(|json| !json.is_empty())
                .unwrap_or("null");
            let mut event: Option<Envelope<'_>> = serde_json::from_str(json)?;
            let schema =
                event.as_ref().and_then(|wrapper| wrapper.schema).map_or("null", RawValue::get);
            if schema != last_schema {
                encoded = serde_json::from_str::<Option<Described>>(schema)?
                    .map(Described::encoded_columns)
                    .unwrap_or_default();
                last_schema = schema.into();
            }
            if let Some(payload) = event.as_ref().and_then(|wrapper| wrapper.payload) {
                event = serde_json::from_str(payload.get())?;
            }
            event
                .filter(|event| event.op.as_deref() != Some("m"))
                .map_or(Ok(()), |event| visit(line, event, &encoded))?;
            Ok(length > 0)
        };
        if !take().map_err(|error| ReadError::at(Place::Line(line), error.cause))? {
            break;
        }
    }
    Ok(())
}
