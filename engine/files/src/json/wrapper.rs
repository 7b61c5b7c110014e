//! Finds the rows in a JSON file that wraps them in an object, as in `{"data": [...]}`.

use std::cell::Cell;
use std::fmt;
use std::io::{BufReader, Read};

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use tabdelta_core::{ReadError, fold_name};

use crate::input::Input;

/// An array of objects, outside any other array.
pub(super) struct Candidate {
    pub path: String,
    /// The offset that follows its opening bracket.
    pub start: u64,
    has_key: bool,
    is_empty: bool,
}

/// What a document has outside its arrays.
#[derive(Default)]
struct Outline {
    arrays: Vec<Candidate>,
    has_null: bool,
    /// A member such as `error`, if it holds anything.
    error: Option<String>,
}

/// What a value turned out to be.
#[derive(Clone, Copy, PartialEq)]
enum Seen {
    Null,
    /// `false`, 0, or an empty string, array or object.
    Empty,
    Object {
        has_key: bool,
    },
    Other,
}

const COMPLAINTS: [&str; 5] = ["error", "errors", "warnings", "messages", "exceptions"];
const USUAL_NAMES: [&str; 8] =
    ["data", "items", "records", "result", "results", "rows", "value", "values"];

impl Candidate {
    fn is_named(&self, names: &[&str]) -> bool {
        names.contains(&fold_name(self.path.rsplit('.').next().unwrap_or_default()).as_str())
    }
}

/// `None` if the object at `start` is itself a row.
pub(super) fn find(
    input: &Input,
    start: u64,
    key: &[String],
    record: Option<&str>,
) -> Result<Option<Candidate>, ReadError> {
    let (offset, mut outline) = (Cell::new(start), Outline::default());
    let key: Vec<String> = key.iter().map(|name| fold_name(name)).collect();
    let reader = Counted { inner: BufReader::new(input.reader_from(start)), offset: &offset };
    let mut document = serde_json::Deserializer::from_reader(reader);
    let walk = Walk {
        path: String::new(),
        is_in_array: false,
        key: &key,
        offset: &offset,
        found: &mut outline,
    };
    // The scanner reports any fault, with its line.
    let Ok(seen) = walk.deserialize(&mut document).and_then(|seen| document.end().map(|()| seen))
    else {
        return Ok(None);
    };
    let (Outline { arrays: mut found, has_null, error }, has_key) =
        (outline, seen == Seen::Object { has_key: true });
    let paths = found
        .iter()
        .map(|array| format!("{:?}", array.path))
        .take(10)
        .collect::<Vec<_>>()
        .join(", ");
    match record {
        Some(name) => {
            let is_exact = found.iter().any(|array| array.path == name);
            found.retain(|array| {
                array.path == name || (!is_exact && array.path.ends_with(&format!(".{name}")))
            });
            if found.is_empty() {
                return Err(format!(
                    "it has no array of rows named {name:?}, so it may be an error page"
                )
                .into());
            }
        }
        None if found.is_empty() => return Ok(None),
        // If the rows have the key too, only the user can tell which is meant.
        None if has_key && found.iter().any(|array| array.has_key) => found.clear(),
        None if has_key => return Ok(None),
        None if found.iter().any(|array| array.has_key) => found.retain(|array| array.has_key),
        // A member that is null may be where the rows would have been.
        None => found.retain(|array| {
            !array.is_named(&COMPLAINTS)
                && (!array.is_empty || !has_null || array.is_named(&USUAL_NAMES))
        }),
    }
    match (found.pop(), found.is_empty(), error) {
        (Some(only), true, Some(error)) if only.is_empty => {
            Err(format!("it has no rows, and its member {error:?} says that the request failed").into())
        }
        (Some(only), true, _) => Ok(Some(only)),
        _ => Err(format!("unless it is an error page, name the member that holds the rows with --record; these could: {paths}. If the whole object is the one row, put it in an array").into()),
    }
}

struct Counted<'a, R> {
    inner: R,
    offset: &'a Cell<u64>,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.inner.read(buffer).inspect(|&read| self.offset.set(self.offset.get() + read as u64))
    }
}

struct Walk<'a> {
    path: String,
    is_in_array: bool,
    key: &'a [String],
    offset: &'a Cell<u64>,
    found: &'a mut Outline,
}

impl Walk<'_> {
    fn inner(&mut self, path: String, is_in_array: bool) -> Walk<'_> {
        Walk { path, is_in_array, key: self.key, offset: self.offset, found: self.found }
    }
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = Seen;

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<Seen, D::Error> {
        value.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident($type:ty)),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Seen, E> {
            Ok(if value == <$type>::default() { Seen::Empty } else { Seen::Other })
        }
    )*};
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = Seen;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Seen, E> {
        Ok(Seen::Null)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Seen, A::Error> {
        let (mut has_key, mut is_empty) = (false, !self.is_in_array);
        while let Some(name) = members.next_key::<String>()? {
            let folded = fold_name(&name);
            (has_key, is_empty) = (has_key || self.key.contains(&folded), false);
            if self.is_in_array {
                members.next_value::<IgnoredAny>()?;
                continue;
            }
            let path = if self.path.is_empty() { name } else { format!("{}.{name}", self.path) };
            match members.next_value_seed(self.inner(path.clone(), false))? {
                Seen::Null => self.found.has_null = true,
                Seen::Empty => {}
                _ if COMPLAINTS[..2].contains(&folded.as_str()) => self.found.error = Some(path),
                _ => {}
            }
        }
        Ok(if is_empty { Seen::Empty } else { Seen::Object { has_key } })
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Seen, A::Error> {
        let start = self.offset.get();
        let first = match self.is_in_array {
            true => items.next_element::<IgnoredAny>()?.map(|_| Seen::Other),
            false => items.next_element_seed(self.inner(String::new(), true))?,
        };
        while first.is_some() && items.next_element::<IgnoredAny>()?.is_some() {}
        if !self.is_in_array && matches!(first, None | Some(Seen::Object { .. })) {
            let (has_key, is_empty) =
                (first == Some(Seen::Object { has_key: true }), first.is_none());
            self.found.arrays.push(Candidate { path: self.path, start, has_key, is_empty });
        }
        Ok(first.map_or(Seen::Empty, |_| Seen::Other))
    }
}
