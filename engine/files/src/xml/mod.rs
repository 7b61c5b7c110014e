//! Reads XML records, by converting them to JSON Lines that keep their line numbers.
//!
//! A record's attributes and child elements are its columns. A child that has attributes or children
//! of its own is a JSON object, and one that repeats is an array.

mod events;
mod outline;

use std::collections::{HashMap, HashSet};
use std::io::Write;

use quick_xml::events::Event;
use serde_json::{Value, json};
use tabdelta_core::{Options, ReadError, Reading};

use crate::input::Input;
use crate::json::JsonSource;
use events::{Events, Step, TYPE};

/// The name of the text that stands beside an element's attributes or children.
const TEXT: &str = "#text";

/// The name of the order of an element's children and text, where the other members don't tell it.
const ORDER: &str = "#order";

/// The encoding that a document declares.
pub(crate) fn declared_encoding(input: &Input) -> Option<String> {
    let start = input.read(0, input.len().min(200) as usize).ok()?;
    let Event::Decl(declaration) =
        quick_xml::Reader::from_str(start.utf8_chunks().next()?.valid()).read_event().ok()?
    else {
        return None;
    };
    // A declaration that can be read a byte at a time is not in UTF-16, whatever it says.
    Some(declaration.encoding()?.ok()?.into_owned())
        .filter(|label| !label.to_lowercase().starts_with("utf-16"))
}

pub(crate) fn open(
    input: &Input,
    key: &[String],
    reading: &Reading,
    options: &Options,
) -> Result<JsonSource, ReadError> {
    let path = if reading.record.is_none() { outline::find_records(input, key)? } else { None };
    let is_record = |open: &[String]| match &reading.record {
        Some(name) => open.last().map(String::as_str) == name.rsplit(':').next(),
        None => path.as_deref() == Some(open),
    };
    let (mut events, mut open, mut line) = (Events::new(input), Vec::new(), 1);
    let (mut rows, mut others, mut unread_attributes) = (0, 0, 0);
    let (mut rows_at, mut has_text) = (None, false);
    let records = input.converted(options, |out| {
        loop {
            events.start_record();
            match events.next()? {
                None => return Ok(()),
                Some(Step::Open { name, attributes, .. }) => {
                    open.push(name);
                    if rows == 0 && (open.len() == 1 || is_record(&open)) {
                        rows_at = Some(open.join("/"));
                    }
                    if !is_record(&open) {
                        others += u64::from(
                            open.len() > 1
                                && path.as_ref().is_none_or(|path| !path.starts_with(&open)),
                        );
                        unread_attributes += if open.len() > 1 { attributes.len() } else { 0 };
                        continue;
                    }
                    (line..events.line).try_for_each(|_| out.write_all(b"\n"))?;
                    (line, rows) = (events.line, rows + 1);
                    write_record(out, members(&mut events, attributes)?, reading)?;
                    open.pop();
                }
                Some(Step::Close) => drop(open.pop()),
                Some(Step::Text(text)) => has_text |= !text.trim().is_empty(),
            }
        }
    })?;
    if let (0, 1.., Some(name)) = (rows, others, &reading.record) {
        return Err(format!("it has no element named {name:?}, which --record gives").into());
    } else if rows == 0 && (others > 1 || has_text) && path.is_none() {
        return Err("none of its elements has attributes or children, so it may be an error page; if not, name the one that is a row with --record".into());
    }
    let name = path.as_ref().and_then(|path| path.last()).filter(|_| others > 0);
    let note = name.map(|name| {
        format!("the rows are the <{name}> elements; skipped other elements: {others}")
    });
    let unread = (unread_attributes > 0)
        .then(|| format!("skipped attributes of elements outside the rows: {unread_attributes}"));
    JsonSource::of_xml(records, key, reading, rows_at, note.into_iter().chain(unread).collect())
}

/// Reads to the end of the open element. Members are in the order in which they first appear.
fn members(
    events: &mut Events<'_>,
    attributes: Vec<(String, String)>,
) -> Result<Vec<(String, Value)>, ReadError> {
    let (mut members, mut places, mut text) =
        (Vec::<(String, Vec<Value>)>::new(), HashMap::new(), String::new());
    let mut add = |name: String, value: Value| {
        let at = *places.entry(name.clone()).or_insert(members.len());
        members.resize_with(members.len().max(at + 1), || (name.clone(), Vec::new()));
        members[at].1.push(value);
    };
    // Each child's name, and the offset in the text at which it stands.
    let mut children = Vec::<(String, usize)>::new();
    attributes.into_iter().for_each(|(name, value)| add(name, value.into()));
    loop {
        match events.next()? {
            Some(Step::Text(more)) => text += &more,
            Some(Step::Open { name, attributes, is_nil }) => {
                let mut own = self::members(events, attributes)?;
                children.push((name.clone(), text.len()));
                // Beside its element, a type leaves a plain value plain.
                let is_plain = own.iter().all(|(name, _)| name == TYPE || name == TEXT);
                let declared = own
                    .iter()
                    .position(|(name, _)| is_plain && name == TYPE)
                    .map(|at| own.remove(at).1);
                add(name.clone(), value(own, is_nil));
                declared.into_iter().for_each(|declared| add(format!("{name}@{TYPE}"), declared));
            }
            Some(Step::Close) | None => break,
        }
    }
    order(&children, &text).into_iter().for_each(|order| add(ORDER.into(), order));
    let text = if children.is_empty() { &text } else { text.trim() };
    if !text.is_empty() {
        add(TEXT.into(), text.into());
    }
    let one_or_all =
        |mut values: Vec<Value>| if values.len() == 1 { values.remove(0) } else { values.into() };
    Ok(members.into_iter().map(|(name, values)| (name, one_or_all(values))).collect())
}

/// The children's names with the text between them, if there is any text, or if one name interrupts another.
fn order(children: &[(String, usize)], text: &str) -> Option<Value> {
    let mut seen = HashSet::new();
    let is_interleaved = children.len() > 2
        && !children.chunk_by(|a, b| a.0 == b.0).all(|run| seen.insert(&run[0].0));
    if children.is_empty() || (!is_interleaved && text.trim().is_empty()) {
        return None;
    }
    let piece = |piece: &str| {
        Some(piece.trim()).filter(|piece| !piece.is_empty()).map(|piece| json!({ TEXT: piece }))
    };
    let (mut order, mut start) = (Vec::new(), 0);
    for (name, at) in children {
        order.extend(
            piece(&text[std::mem::replace(&mut start, *at)..*at])
                .into_iter()
                .chain([name.as_str().into()]),
        );
    }
    Some(order.into_iter().chain(piece(&text[start..])).collect())
}

fn value(mut members: Vec<(String, Value)>, is_nil: bool) -> Value {
    match &mut members[..] {
        [] if is_nil => Value::Null,
        [] => "".into(),
        [(name, text)] if name == TEXT => text.take(),
        _ => Value::Object(members.into_iter().collect()),
    }
}

fn write_record(
    out: &mut dyn Write,
    members: Vec<(String, Value)>,
    reading: &Reading,
) -> Result<(), ReadError> {
    let mut record = Vec::from(b"{");
    for (name, value) in members {
        let is_null = value.as_str().is_some_and(|text| {
            !reading.null.is_empty() && reading.nulls(&name).iter().any(|null| null == text)
        });
        let is_layout = name == TEXT && value.as_str().is_some_and(|text| text.trim().is_empty());
        if !is_layout {
            record.extend((record.len() > 1).then_some(b','));
            serde_json::to_writer(&mut record, &name)?;
            record.push(b':');
            serde_json::to_writer(&mut record, if is_null { &Value::Null } else { &value })?;
        }
    }
    record.push(b'}');
    Ok(out.write_all(&record)?)
}
