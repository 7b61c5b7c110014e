//! Range literals, such as `[1,5)` and `empty`, and multiranges, such as `{[1,5),[7,)}`.

use super::{is_space, take};

#[derive(Debug, PartialEq)]
pub(crate) enum RangeLiteral {
    Empty,
    /// The lower and the upper bound, each unescaped and with whether it is included.
    Between([Option<(String, bool)>; 2]),
}

impl RangeLiteral {
    pub fn parse(mut text: &str) -> Option<Self> {
        Self::read(&mut text).filter(|_| text.chars().all(is_space))
    }

    pub fn parse_multirange(mut text: &str) -> Option<Vec<Self>> {
        let mut ranges = Vec::new();
        take(&mut text, '{')?;
        while take(&mut text, '}').is_none() {
            if !ranges.is_empty() {
                take(&mut text, ',')?;
            }
            ranges.push(Self::read(&mut text)?);
        }
        text.chars().all(is_space).then_some(ranges)
    }

    fn read(text: &mut &str) -> Option<Self> {
        *text = text.trim_start_matches(is_space);
        if let Some((word, rest)) = text.split_at_checked(5)
            && word.eq_ignore_ascii_case("empty")
        {
            *text = rest;
            return Some(Self::Empty);
        }
        let has_lower = text.starts_with('[');
        *text = text.strip_prefix(['[', '('])?;
        let (lower, ',') = bound(text)? else { return None };
        let (upper, closing @ (']' | ')')) = bound(text)? else { return None };
        Some(Self::Between([lower.zip(Some(has_lower)), upper.zip(Some(closing == ']'))]))
    }
}

/// Reads a bound, if there is one, and the mark that ends it.
fn bound(text: &mut &str) -> Option<(Option<String>, char)> {
    let (mut letters, mut value, mut is_quoted) = (text.chars(), None::<String>, false);
    loop {
        let letter = match letters.next()? {
            mark @ (',' | ')' | ']') if !is_quoted => {
                *text = letters.as_str();
                return Some((value, mark));
            }
            '\\' => Some(letters.next()?),
            '"' if is_quoted && letters.as_str().starts_with('"') => letters.next(),
            '"' => {
                is_quoted = !is_quoted;
                None
            }
            letter => Some(letter),
        };
        value.get_or_insert_default().extend(letter);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_are_unescaped() {
        let between = |bounds: [Option<(&str, bool)>; 2]| {
            Some(RangeLiteral::Between(bounds.map(|end| end.map(|(at, has)| (at.into(), has)))))
        };
        let cases = [
            (" EMPTY ", Some(RangeLiteral::Empty)),
            ("[1,2)", between([Some(("1", true)), Some(("2", false))])),
            ("[,]", between([None, None])),
            (r#"("","a"",\\]"]"#, between([Some(("", false)), Some((r#"a",\]"#, true))])),
            ("[1,2,3)", None),
            ("[1)", None),
            ("[1,2) x", None),
            (r#"["1,2)"#, None),
        ];
        for (text, range) in cases {
            assert_eq!(RangeLiteral::parse(text), range, "{text}");
        }
    }
}
