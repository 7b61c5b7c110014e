//! Makes data safe and short enough for a terminal.

use unicode_width::UnicodeWidthStr;

/// The most characters of a value that a screen shows.
const VALUE_CHARACTERS: usize = 40;

/// How many equal characters precede the first difference of two long values.
const CONTEXT: usize = 12;

/// Spells out control characters, and those that are invisible or reorder the text around them.
pub fn escaped(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        let is_invisible = matches!(
            character,
            '\u{a0}' | '\u{ad}' | '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202f}' | '\u{2060}'..='\u{2069}' | '\u{feff}'
        );
        match character.is_control() || is_invisible {
            true => safe.extend(character.escape_default()),
            false => safe.push(character),
        }
    }
    safe
}

/// A value from its `skip`th character on. It is quoted wherever it could be mistaken.
pub fn value(value: Option<&str>, skip: usize) -> String {
    let Some(text) = value else { return "NULL".into() };
    let shown: String = text.chars().skip(skip).take(VALUE_CHARACTERS).collect();
    let ellipsis = |cut: bool| if cut { "…" } else { "" };
    let (front, back) =
        (ellipsis(skip > 0), ellipsis(text.chars().nth(skip + VALUE_CHARACTERS).is_some()));
    let is_plain = !text.is_empty()
        && text != "NULL"
        && text.trim() == text
        && !text.starts_with('"')
        && escaped(text) == text;
    match is_plain {
        true => format!("{front}{shown}{back}"),
        false => format!(
            "\"{front}{}{back}\"",
            escaped(&shown.replace('\\', "\\\\").replace('"', "\\\""))
        ),
    }
}

/// Two versions of a value, cut so that their first difference shows.
pub fn versions(old: Option<&str>, new: Option<&str>) -> [String; 2] {
    let pairs = old.unwrap_or_default().chars().zip(new.unwrap_or_default().chars());
    let equal = pairs.take_while(|(old, new)| old == new).count();
    let skip = if equal + CONTEXT > VALUE_CHARACTERS { equal - CONTEXT } else { 0 };
    [value(old, skip), value(new, skip)]
}

pub fn widest<'a>(texts: impl IntoIterator<Item = &'a String>) -> usize {
    texts.into_iter().map(|text| text.width()).max().unwrap_or(0)
}

pub fn padded(text: &str, width: usize) -> String {
    format!("{text}{}", " ".repeat(width.saturating_sub(text.width())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_that_look_alike_are_told_apart() {
        let shown =
            [None, Some("NULL"), Some(""), Some("a "), Some("a\n"), Some("a\\n"), Some("a\u{a0}b")]
                .map(|text| value(text, 0));
        assert_eq!(
            shown,
            ["NULL", r#""NULL""#, r#""""#, r#""a ""#, r#""a\n""#, r"a\n", r#""a\u{a0}b""#]
        );
    }

    #[test]
    fn a_late_difference_is_in_view() {
        let start = "x".repeat(500);
        let shown = versions(Some(&format!("{start}old")), Some(&format!("{start}new")));
        assert_eq!(shown, ["…xxxxxxxxxxxxold", "…xxxxxxxxxxxxnew"]);
    }
}
