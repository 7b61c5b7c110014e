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
}

/// `None` if the object at `start` is itself a row.
pub(super) fn find(
    input: &Input,
    start: u64,
    key: &[String],
    record: Option<&str>,
) -> Result<Option<Candidate>, ReadError> {
    let (offset, mut found) = (Cell::new(start), Vec::new());
    let key: Vec<String> = key.iter().map(|name| fold_name(name)).collect();
    let reader = Counted { inner: BufReader::new(input.reader_from(start)), offset: &offset };
    let mut document = serde_json::Deserializer::from_reader(reader);
    let walk = Walk {
        path: String::new(),
        is_in_array: false,
        key: &key,
        offset: &offset,
        found: &mut found,
    };
    // The scanner reports any fault, with its line.
    let Ok(Some(has_key)) =
        walk.deserialize(&mut document).and_then(|has_key| document.end().map(|()| has_key))
    else {
        return Ok(None);
    };
    let paths = found
        .iter()
        .map(|array| format!("{:?}", array.path))
        .take(10)
        .collect::<Vec<_>>()
        .join(", ");
    match record {
        _ if found.is_empty() => return Ok(None),
        Some(name) => {
            found.retain(|array| array.path == name || array.path.ends_with(&format!(".{name}")))
        }
        // If the rows have the key too, only the user can tell which is meant.
        None if has_key && found.iter().any(|array| array.has_key) => found.clear(),
        None if has_key => return Ok(None),
        None if found.iter().any(|array| array.has_key) => found.retain(|array| array.has_key),
        None => {}
    }
    match (found.pop(), found.is_empty()) {
        (Some(only), true) => Ok(Some(only)),
        _ => Err(format!("name the member that holds the rows with --record; these could: {paths}. If the whole object is the one row, put it in an array").into()),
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

/// Yields, for an object, whether it has a member of the key.
struct Walk<'a> {
    path: String,
    is_in_array: bool,
    key: &'a [String],
    offset: &'a Cell<u64>,
    found: &'a mut Vec<Candidate>,
}

impl Walk<'_> {
    fn inner(&mut self, path: String, is_in_array: bool) -> Walk<'_> {
        Walk { path, is_in_array, key: self.key, offset: self.offset, found: self.found }
    }
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = Option<bool>;

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<Option<bool>, D::Error> {
        value.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident($($type:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $type)?) -> Result<Option<bool>, E> {
            Ok(None)
        }
    )*};
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = Option<bool>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Option<bool>, A::Error> {
        let mut has_key = false;
        while let Some(name) = members.next_key::<String>()? {
            has_key |= self.key.contains(&fold_name(&name));
            if self.is_in_array {
                members.next_value::<IgnoredAny>()?;
            } else {
                let path =
                    if self.path.is_empty() { name } else { format!("{}.{name}", self.path) };
                members.next_value_seed(self.inner(path, false))?;
            }
        }
        Ok(Some(has_key))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Option<bool>, A::Error> {
        let start = self.offset.get();
        let first = match self.is_in_array {
            true => items.next_element::<IgnoredAny>()?.map(|_| None),
            false => items.next_element_seed(self.inner(String::new(), true))?,
        };
        while first.is_some() && items.next_element::<IgnoredAny>()?.is_some() {}
        if let (false, Some(has_key)) = (self.is_in_array, first.unwrap_or(Some(false))) {
            self.found.push(Candidate { path: self.path, start, has_key });
        }
        Ok(None)
    }
}
