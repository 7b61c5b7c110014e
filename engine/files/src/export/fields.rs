//! Splits delimited text in the dialects that the fast scanner does not know.

use tabdelta_core::Quote;

use crate::csv::TEXT_AFTER_QUOTE;

/// The fields of one row.
#[derive(Default)]
pub(super) struct Record {
    text: String,
    /// Where each field ends, and whether quotes or escapes say that it is text and no NULL.
    ends: Vec<(usize, bool)>,
}

impl Record {
    pub fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
    }

    pub fn push(&mut self, field: &str) {
        self.text += field;
        self.ends.push((self.text.len(), false));
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + size_of_val(&self.ends[..])
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, bool)> {
        self.ends.iter().scan(0, |start, &(end, is_text)| {
            Some((&self.text[std::mem::replace(start, end)..end], is_text))
        })
    }
}

/// How MySQL and PostgreSQL write NULL among escapes.
pub(super) const ESCAPED_NULL: &str = "\\N";

#[derive(Clone)]
pub(super) struct Splitter {
    pub delimiter: String,
    quote: String,
    has_escapes: bool,
    /// Whether a space follows each delimiter.
    pub is_spaced: bool,
    /// Whether one was ever missing.
    pub lacks_space: bool,
    /// A field that goes on in the next line.
    open: Option<Field>,
}

#[derive(Clone, Copy, Default)]
struct Field {
    is_in_quotes: bool,
    is_text: bool,
}

impl Splitter {
    pub fn new(delimiter: &str, quote: Quote, has_escapes: bool) -> Splitter {
        let quote = if let Quote::Mark(mark) = quote { mark.into() } else { String::new() };
        Splitter {
            delimiter: delimiter.into(),
            quote,
            has_escapes,
            is_spaced: false,
            lacks_space: false,
            open: None,
        }
    }

    pub fn is_within_record(&self) -> bool {
        self.open.is_some()
    }

    /// Adds a line's fields to the record. `end` is its line end, which is data inside a field.
    pub fn feed(
        &mut self,
        mut line: &str,
        end: &str,
        record: &mut Record,
    ) -> Result<(), &'static str> {
        loop {
            let mut field = self.open.take().unwrap_or_else(|| self.start(&mut line, record));
            let is_last = loop {
                let stop = if field.is_in_quotes { &self.quote } else { &self.delimiter };
                let first = stop.as_bytes()[0];
                let found = memchr::memchr2(
                    first,
                    if self.has_escapes { b'\\' } else { first },
                    line.as_bytes(),
                );
                let (plain, rest) = line.split_at(found.unwrap_or(line.len()));
                record.text += plain;
                let mut letters = rest.chars();
                line = match (letters.next(), rest.strip_prefix(stop.as_str())) {
                    (None, _) if !field.is_in_quotes => break true,
                    (_, Some(rest)) if !field.is_in_quotes => {
                        line = rest;
                        break false;
                    }
                    (_, Some(rest)) if let Some(rest) = rest.strip_prefix(stop.as_str()) => {
                        record.text += stop;
                        rest
                    }
                    (_, Some(rest)) if rest.is_empty() || rest.starts_with(&self.delimiter) => {
                        field.is_in_quotes = false;
                        rest
                    }
                    (_, Some(_)) => return Err(TEXT_AFTER_QUOTE),
                    (Some('\\'), _)
                        if self.has_escapes
                            && let Some(escaped) = letters.next() =>
                    {
                        match escaped {
                            'N' if !field.is_in_quotes => record.text += ESCAPED_NULL,
                            _ => record.text.push(unescaped(escaped)),
                        }
                        field.is_text |= escaped != 'N';
                        letters.as_str()
                    }
                    (Some(letter), _) if letter != '\\' || !self.has_escapes => {
                        record.text.push(letter);
                        letters.as_str()
                    }
                    // The line ends in quotes, or after a backslash.
                    _ => {
                        record.text += end;
                        self.open = Some(field);
                        return Ok(());
                    }
                };
            };
            record.ends.push((record.text.len(), field.is_text));
            if is_last {
                return Ok(());
            }
        }
    }

    /// Takes what stands before a field's content off the line.
    fn start(&mut self, line: &mut &str, record: &Record) -> Field {
        if self.is_spaced && record.len() > 0 {
            self.lacks_space |= !line.is_empty() && !line.starts_with([' ', '"']);
            *line = line.strip_prefix(' ').unwrap_or(line);
        }
        let padded = if self.is_spaced { line.trim_start_matches(' ') } else { *line };
        let content = padded.strip_prefix(&self.quote).filter(|_| !self.quote.is_empty());
        *line = content.unwrap_or(*line);
        Field { is_in_quotes: content.is_some(), is_text: content.is_some() }
    }

    /// The fields of the records in some lines, up to the first that is damaged.
    pub fn sample(&mut self, lines: &[&str]) -> Vec<Vec<String>> {
        let (mut records, mut record) = (Vec::new(), Record::default());
        for line in lines {
            if self.feed(line, "\n", &mut record).is_err() {
                break;
            } else if !self.is_within_record() {
                records.push(record.iter().map(|(field, _)| field.into()).collect());
                record.clear();
            }
        }
        self.open = None;
        records
    }
}

fn unescaped(letter: char) -> char {
    match letter {
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'b' => '\u{8}',
        'f' => '\u{c}',
        'v' => '\u{b}',
        '0' => '\0',
        'Z' => '\u{1a}',
        other => other,
    }
}
