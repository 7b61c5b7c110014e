//! Array literals: `{1,NULL,"a b"}`, `{{1,2},{3,4}}` and `[0:1]={1,2}`.

use std::borrow::Cow;

use super::{is_space, take};

/// PostgreSQL's own limit.
pub(crate) const MOST_DIMENSIONS: usize = 6;

pub(crate) struct ArrayLiteral<'a> {
    /// Unescaped, in the order written.
    pub items: Vec<Option<Cow<'a, str>>>,
    /// The first index of each dimension, or nothing if all are 1.
    pub lower_bounds: Vec<i32>,
    /// Zero past the last dimension.
    lengths: [usize; MOST_DIMENSIONS],
}

/// The unescaped items of a one-dimensional array literal whose first index is 1.
pub fn array_items(literal: &str) -> Option<Vec<Option<Cow<'_, str>>>> {
    let array = ArrayLiteral::parse(literal)?;
    (array.lengths().len() <= 1 && array.lower_bounds.is_empty()).then_some(array.items)
}

impl<'a> ArrayLiteral<'a> {
    pub fn parse(mut text: &'a str) -> Option<Self> {
        let bounds = bounds(&mut text)?;
        let mut array =
            Self { items: Vec::new(), lower_bounds: Vec::new(), lengths: [0; MOST_DIMENSIONS] };
        take(&mut text, '{')?;
        if take(&mut text, '}').is_none() {
            array.read_dimension(&mut text, 0)?;
        }
        let declared = bounds.iter().map(|&[lower, upper]| i64::from(upper) - i64::from(lower) + 1);
        let fits = bounds.is_empty() || declared.eq(array.lengths().iter().map(|&n| n as i64));
        if bounds.iter().any(|[lower, _]| *lower != 1) {
            array.lower_bounds = bounds.iter().map(|[lower, _]| *lower).collect();
        }
        (fits && text.chars().all(is_space)).then_some(array)
    }

    /// The length of each dimension, the outermost first. An empty array has none.
    pub fn lengths(&self) -> &[usize] {
        &self.lengths[..self.lengths.iter().take_while(|&&length| length > 0).count()]
    }

    /// Reads from after a `{` through its `}`.
    fn read_dimension(&mut self, text: &mut &'a str, depth: usize) -> Option<()> {
        let known = *self.lengths.get(depth)?;
        let has_rows = text.trim_start_matches(is_space).starts_with('{');
        if known > 0 && has_rows != (depth + 1 < self.lengths_end()) {
            return None;
        }
        let mut length = 0;
        while length == 0 || take(text, ',').is_some() {
            if has_rows {
                take(text, '{')?;
                self.read_dimension(text, depth + 1)?;
            } else {
                self.items.push(item(text)?);
            }
            length += 1;
        }
        self.lengths[depth] = length;
        take(text, '}').filter(|()| known == 0 || known == length)
    }

    /// Inner dimensions are measured first, so this is known before the outer lengths are.
    fn lengths_end(&self) -> usize {
        self.lengths.iter().rposition(|&length| length > 0).map_or(0, |last| last + 1)
    }
}

/// Reads any `[0:1][1:2]=`.
fn bounds(text: &mut &str) -> Option<Vec<[i32; 2]>> {
    let mut bounds = Vec::new();
    while take(text, '[').is_some() {
        let (inside, rest) = text.split_once(']')?;
        let (lower, upper) = inside.split_once(':').unwrap_or(("1", inside));
        bounds.push([lower.parse().ok()?, upper.parse().ok()?]);
        *text = rest;
    }
    (bounds.is_empty() || take(text, '=').is_some()).then_some(bounds)
}

/// Reads one item, which is `None` for NULL.
fn item<'a>(text: &mut &'a str) -> Option<Option<Cow<'a, str>>> {
    let is_quoted = take(text, '"').is_some();
    let start = if is_quoted { *text } else { text.trim_start_matches(is_space) };
    // Where the last escaped character ends: white space before that is data.
    let (mut end, mut escaped) = (0, 0);
    loop {
        match start.as_bytes().get(end)? {
            b'\\' => {
                end += 1 + start[end + 1..].chars().next()?.len_utf8();
                escaped = end;
            }
            b'"' => break,
            b',' | b'{' | b'}' if !is_quoted => break,
            _ => end += 1,
        }
    }
    *text = &start[end + usize::from(is_quoted)..];
    if !is_quoted {
        end = escaped + start[escaped..end].trim_end_matches(is_space).len();
    }
    match &start[..end] {
        raw if escaped > 0 => Some(Some(unescaped(raw).into())),
        "" if !is_quoted => None,
        raw if !is_quoted && raw.eq_ignore_ascii_case("null") => Some(None),
        raw => Some(Some(raw.into())),
    }
}

fn unescaped(raw: &str) -> String {
    let (mut text, mut letters) = (String::with_capacity(raw.len()), raw.chars());
    while let Some(letter) = letters.next() {
        text.extend(if letter == '\\' { letters.next() } else { Some(letter) });
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_are_those_that_postgresql_reads() {
        let cases: [(&str, &[Option<&str>]); 7] = [
            ("{}", &[]),
            (" { } ", &[]),
            (r#"{1,NULL,"a b"}"#, &[Some("1"), None, Some("a b")]),
            (r#"{"NULL",null,N\ULL,""}"#, &[Some("NULL"), None, Some("NULL"), Some("")]),
            (r#"{ a b , " c " ,d\  }"#, &[Some("a b"), Some(" c "), Some("d ")]),
            (r#"{"\"\\{,}",\é}"#, &[Some(r#""\{,}"#), Some("é")]),
            ("[1:2]={1,2}", &[Some("1"), Some("2")]),
        ];
        for (literal, items) in cases {
            let read = array_items(literal).unwrap();
            assert_eq!(read.iter().map(Option::as_deref).collect::<Vec<_>>(), items, "{literal}");
        }
    }

    #[test]
    fn dimensions_and_bounds_are_kept() {
        let array = ArrayLiteral::parse("[0:1][1:3]={{1,2,3},{4,5,6}}").unwrap();
        assert_eq!((array.lengths(), &array.lower_bounds[..]), (&[2, 3][..], &[0, 1][..]));
        assert_eq!([array_items("{{1},{2}}"), array_items("[0:1]={1,2}")], [None, None]);
    }

    #[test]
    fn malformed_literals_are_refused() {
        let deep = "{".repeat(100_000);
        let shapes = ["{{1},2}", "{1,{2}}", "{{1},{2,3}}", "{{1},{{2}}}", "{{{1}},{2}}", &deep];
        let marks = ["", "{", "{1,}", "{,}", "{1}x", r#"{"a"b}"#, r#"{a"b"}"#, r"{a\", "[1,2]"];
        for literal in shapes.into_iter().chain(marks).chain(["[1:3]={1,2}", "[1]"]) {
            assert!(ArrayLiteral::parse(literal).is_none(), "{literal:.20}");
        }
    }
}
