//! Debezium's events as JSON Lines, with or without their schemas.

use std::collections::BTreeMap;
use std::io::{BufRead, Read, Write};
use std::path::Path;

use serde::Deserialize;
use serde_json::value::RawValue;
use tabdelta_core::{Options, Place, ReadError, Side, Source, find_column};

use crate::decode::{decoded, unpacked};
use crate::input::Input;
use crate::json::JsonSource;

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
}

type Row<'a> = BTreeMap<String, &'a RawValue>;

#[derive(Deserialize)]
struct Envelope<'a> {
    op: Option<String>,
    #[serde(borrow)]
    before: Option<&'a RawValue>,
    #[serde(borrow)]
    after: Option<&'a RawValue>,
    source: Option<Origin>,
    #[serde(borrow, default, deserialize_with = "present")]
    payload: Option<&'a RawValue>,
}

/// Tells a member that is `null` from one that is absent.
fn present<'de, D: serde::Deserializer<'de>>(member: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(member).map(Some)
}

#[derive(Clone, Default, Deserialize, PartialEq)]
struct Origin {
    connector: Option<String>,
    db: Option<String>,
    schema: Option<String>,
    table: Option<String>,
}

/// Reads a file of one table's events.
pub fn open_events(path: &Path, options: &Options) -> Result<Events, ReadError> {
    let input = Input::open(path, options)?;
    let input = decoded(unpacked(&input, options)?.unwrap_or(input), None, options)?;
    let (mut origin, mut has_old_values) = (None, true);
    each_event(&input, |_, event| {
        let (own, [old, _]) = (event.source.clone().unwrap_or_default(), event.images()?);
        // PostgreSQL's connector makes up the values that the log leaves out.
        has_old_values &= own.connector.as_deref() != Some("postgresql");
        if *origin.get_or_insert_with(|| own.clone()) != own {
            return Err("it has the events of more than one table".into());
        } else if event.after.is_some_and(|row| {
            PLACEHOLDERS.iter().any(|placeholder| row.get().contains(placeholder))
        }) {
            return Err("the event lacks a large value that did not change; the source's table needs REPLICA IDENTITY FULL".into());
        }
        if let Some(old) = old {
            has_old_values &= event.before.is_some() && members(old)?.len() > options.key.len();
        }
        Ok(())
    })?;
    let open = |side: Side| -> Result<Option<Box<dyn Source>>, ReadError> {
        let write = |out: &mut dyn Write| {
            each_event(&input, |line, event| {
                let Some(row) = event.images()?[side as usize] else { return Ok(()) };
                let key = key_of(row, &options.key)?;
                let row = if side == Side::Old && !has_old_values { &key } else { row.get() };
                Ok(writeln!(out, "{},\"{EVENT_LINE}\":{line}}}", &row[..row.len() - 1])?)
            })
        };
        match input.converted(options, write)? {
            rows if rows.len() == 0 => Ok(None),
            rows => Ok(Some(Box::new(JsonSource::open(rows, &options.key, None, false, None)?))),
        }
    };
    let images = [open(Side::Old)?, open(Side::New)?];
    input.confirm_unchanged().map(|()| Events { images, has_old_values })
}

fn members(row: &RawValue) -> Result<Row<'_>, ReadError> {
    Ok(serde_json::from_str(row.get()).map_err(|_| "a row of the event is no object")?)
}

/// The row with only its key.
fn key_of(row: &RawValue, key: &[String]) -> Result<String, ReadError> {
    let row: Vec<_> = members(row)?.into_iter().collect();
    let names: Vec<&str> = row.iter().map(|(name, _)| name.as_str()).collect();
    let member = |name: &String| Ok(row[find_column("-k", name, &names, "the event")?].clone());
    Ok(serde_json::to_string(&key.iter().map(member).collect::<Result<Row<'_>, ReadError>>()?)?)
}

impl<'a> Envelope<'a> {
    /// The row that it replaces, and the one that it makes. An update without the first kept its key.
    fn images(&self) -> Result<[Option<&'a RawValue>; 2], ReadError> {
        match (self.op.as_deref(), self.before, self.after) {
            (Some("c" | "r"), _, Some(new)) => Ok([None, Some(new)]),
            (Some("u"), old, Some(new)) => Ok([old.or(Some(new)), Some(new)]),
            (Some("d"), Some(old), _) => Ok([Some(old), None]),
            (Some("t"), ..) => Err("the table was truncated, and no event names the rows that went; compare it in full".into()),
            _ => Err("it is no event of Debezium's, with op and its before or after".into()),
        }
    }
}

/// Leaves out blank lines, tombstones and messages.
fn each_event(
    input: &Input,
    mut visit: impl FnMut(u64, Envelope<'_>) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    let (mut reader, mut text) = (input.buffered(), String::new());
    for line in 1.. {
        text.clear();
        let mut take = || -> Result<bool, ReadError> {
            let length = reader.by_ref().take(input.budget.bytes() as u64).read_line(&mut text)?;
            input.budget.admit("a record", length)?;
            let json = Some(text.trim_start_matches('\u{feff}').trim())
                .filter(|json| !json.is_empty())
                .unwrap_or("null");
            let mut event: Option<Envelope<'_>> = serde_json::from_str(json)?;
            if let Some(payload) = event.as_ref().and_then(|wrapper| wrapper.payload) {
                event = serde_json::from_str(payload.get())?;
            }
            event
                .filter(|event| event.op.as_deref() != Some("m"))
                .map_or(Ok(()), |event| visit(line, event))?;
            Ok(length > 0)
        };
        if !take().map_err(|error| ReadError::at(Place::Line(line), error.cause))? {
            break;
        }
    }
    Ok(())
}
