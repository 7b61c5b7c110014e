//! The cell of a JSON text. Spacing, the order of members, escapes and the spelling of numbers make
//! no difference, and no number is rounded.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::{Cell, Folding, hash_bytes, hash_cells, number};

/// Each level is scanned once more, so deeper values are compared as their text.
pub const DEEPEST_JSON: usize = 128;

/// `folding` applies to its strings, and not to its members' names.
pub(super) fn parse(text: &[u8], folding: Folding, seed: u64) -> Option<Cell> {
    cell(serde_json::from_slice(text).ok()?, 0, folding, seed)
}

fn cell(value: &RawValue, depth: usize, folding: Folding, seed: u64) -> Option<Cell> {
    let (text, child) = (value.get(), |value| cell(value, depth + 1, folding, seed));
    let (kind, cells) = match text.as_bytes()[0] {
        kind @ b'{' if depth < DEEPEST_JSON => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
            let pairs = members
                .into_iter()
                .flat_map(|(name, value)| [Some(hash_bytes(name.as_bytes(), seed)), child(value)]);
            (kind, pairs.collect::<Option<_>>()?)
        }
        kind @ b'[' if depth < DEEPEST_JSON => (
            kind,
            serde_json::from_str::<Vec<&RawValue>>(text)
                .ok()?
                .into_iter()
                .map(child)
                .collect::<Option<_>>()?,
        ),
        kind @ b'"' => {
            let string: String = serde_json::from_str(text).ok()?;
            (kind, vec![hash_bytes(&folding.apply(string.as_bytes()), seed)])
        }
        b'-' | b'0'..=b'9' => (b'0', vec![number::parse_exact(text.as_bytes(), 0, seed)?]),
        _ => (0, vec![hash_bytes(text.as_bytes(), seed)]),
    };
    Some(hash_cells(&[kind.into(), hash_cells(&cells, seed)], seed))
}
