//! Cuts lines into fields of fixed widths.

use unicode_width::UnicodeWidthChar;

use super::fields::Record;

/// Programs pad to a number of characters, of cells on a screen, of UTF-16's units, or of bytes.
const MEASURES: [fn(char) -> usize; 4] =
    [|_| 1, |letter| letter.width().unwrap_or(1), char::len_utf16, char::len_utf8];

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Field,
    /// A character that every row has here, unless it has ended.
    Mark(char),
}

/// The parts of a line, each with the position at which it ends.
#[derive(Clone)]
pub(super) struct Grid {
    parts: Vec<(Part, usize)>,
    /// SQL*Plus writes a run of spaces as tabs.
    pub has_tab_stops: bool,
}

impl Grid {
    pub fn of_widths(widths: impl Iterator<Item = usize>) -> Grid {
        let ends = widths.scan(0, |end, width| {
            *end += width;
            Some((Part::Field, *end))
        });
        Grid { parts: ends.collect(), has_tab_stops: false }
    }

    /// `pattern` has a dash for each character of a field.
    fn of_pattern(pattern: impl Iterator<Item = char>) -> Grid {
        let mut parts = Vec::<(Part, usize)>::new();
        for (end, letter) in (1..).zip(pattern) {
            let part = if letter == '-' { Part::Field } else { Part::Mark(letter) };
            parts.pop_if(|(last, _)| *last == Part::Field && part == Part::Field);
            parts.push((part, end));
        }
        Grid { parts, has_tab_stops: false }
    }

    /// From the line below a header, as in `---- ------`, or psql's `----+------`.
    pub fn of_ruler(ruler: &str, is_psql: bool) -> Grid {
        if !is_psql {
            return Grid::of_pattern(ruler.chars());
        }
        let cells: Vec<_> = ruler
            .split('+')
            .map(|cell| format!(" {} ", "-".repeat(cell.len().saturating_sub(2).max(1))))
            .collect();
        Grid::of_pattern(cells.join("|").chars())
    }

    /// From a header in a frame, as in `|id |name |`.
    pub fn of_frame(header: &str) -> Grid {
        Grid::of_pattern(header.chars().map(|letter| if letter == '|' { '|' } else { '-' }))
    }

    pub fn width(&self) -> usize {
        self.parts.iter().filter(|(part, _)| *part == Part::Field).count()
    }

    /// Whether a line ends before the second of several fields.
    pub fn stops_in_first(&self, line: &str) -> bool {
        self.width() > 1 && line.chars().count() < self.parts[0].1
    }

    /// Whether the line fits. Padding is not data.
    pub fn cut(&self, line: &str, record: &mut Record) -> bool {
        let expanded = (self.has_tab_stops && line.contains('\t')).then(|| without_tabs(line));
        let line = expanded.as_deref().unwrap_or(line);
        // psql's grid alone starts with a space, and it pads for the screen.
        let first = usize::from(self.parts[0].0 == Part::Mark(' '));
        let measures = &MEASURES[first..if line.is_ascii() { first + 1 } else { MEASURES.len() }];
        measures.iter().any(|measure| self.cut_by(*measure, line, record).is_some())
    }

    fn cut_by(
        &self,
        measure: fn(char) -> usize,
        mut line: &str,
        record: &mut Record,
    ) -> Option<()> {
        record.clear();
        let (mut start, is_ascii) = (0, line.is_ascii());
        for &(part, end) in &self.parts {
            let mut room = end - std::mem::replace(&mut start, end);
            let length = match is_ascii {
                true => room.min(line.len()),
                false => {
                    let is_past = |letter| {
                        room.checked_sub(measure(letter)).map(|left| room = left).is_none()
                    };
                    line.find(is_past)
                        .map_or(Some(line.len()), |length| (room == 0).then_some(length))?
                }
            };
            let (own, rest) = line.split_at(length);
            match part {
                Part::Field => record.push(own.trim_matches(' ')),
                Part::Mark(mark) if own.starts_with(mark) || (own.is_empty() && mark == ' ') => {}
                Part::Mark(_) => return None,
            }
            line = rest;
        }
        line.trim_matches(' ').is_empty().then_some(())
    }
}

fn without_tabs(line: &str) -> String {
    const STOP: usize = 8;
    let mut position = 0;
    let spaced = |letter| {
        let width = if letter == '\t' { STOP - position % STOP } else { 1 };
        position += width;
        std::iter::repeat_n(if letter == '\t' { ' ' } else { letter }, width)
    };
    line.chars().flat_map(spaced).collect()
}
