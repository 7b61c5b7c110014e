//! Tells from a text's first lines how its table is laid out.

use tabdelta_core::{Quote, Reading, fold_name};

use super::clients::Client;
use super::fields::{Record, Splitter};
use super::grid::Grid;
use crate::csv::DELIMITERS;
use crate::heading::TITLE_LINES;

pub(super) struct Layout {
    /// The line of the header, or else of the first row.
    pub start: usize,
    pub shape: Shape,
    pub pages: Pages,
    /// Whether it has one column, so that a blank line is a row.
    pub is_single: bool,
    /// Whether it is sqlcmd's, even if nothing else says so.
    pub is_sqlcmd: bool,
}

pub(super) enum Shape {
    Delimited(Splitter),
    Fixed(Grid),
}

/// What stands between the rows, and again on each page.
pub(super) enum Pages {
    None,
    /// Some lines of title, a header, and dashes below it.
    Ruled {
        title_lines: usize,
        header: String,
        ruler: String,
    },
    /// A header in a frame. Whatever is outside a frame is a title.
    Framed {
        header: String,
        /// Its client draws one frame for each result, where SAP draws one for each page.
        is_mysql: bool,
    },
}

/// A text's first lines, and what is known of it so far.
pub(super) struct Sample<'a> {
    pub lines: &'a [String],
    /// The first line that may belong to the table.
    pub start: usize,
    pub client: Option<Client>,
    pub key: &'a [String],
    pub reading: &'a Reading,
}

pub(super) fn is_rule(line: &str) -> bool {
    line.contains("---") && line.trim_end().bytes().all(|byte| b"-+|".contains(&byte))
}

impl Sample<'_> {
    /// `None` if nothing sets it apart from plain delimited text.
    pub fn layout(&self) -> Option<Layout> {
        let reading = self.reading;
        if !reading.widths.is_empty() {
            let grid = Grid::of_widths(reading.widths.iter().map(|width| width.value));
            let pages = self
                .ruled()
                .filter(|ruled| ruled.start == self.first())
                .map_or(Pages::None, |ruled| ruled.pages);
            return Some(Layout { pages, ..self.plain(grid.width() == 1, Shape::Fixed(grid)) });
        }
        let drawn = if reading.no_header { None } else { self.framed().or_else(|| self.ruled()) };
        drawn.or_else(|| self.delimited())
    }

    /// The lines that are neither blank nor comments, with their numbers.
    fn filled(&self) -> impl Iterator<Item = (usize, &str)> {
        let is_comment =
            |line: &str| self.reading.comment.as_ref().is_some_and(|start| line.starts_with(start));
        let lines = self.lines.iter().map(String::as_str).enumerate().skip(self.start);
        lines.filter(move |(_, line)| !line.trim().is_empty() && !is_comment(line))
    }

    fn first(&self) -> usize {
        self.filled().next().map_or(self.start, |(at, _)| at)
    }

    fn plain(&self, is_single: bool, shape: Shape) -> Layout {
        Layout { start: self.first(), shape, pages: Pages::None, is_single, is_sqlcmd: false }
    }

    fn names_key<'f>(&self, mut fields: impl Iterator<Item = &'f str>) -> bool {
        fields.any(|field| self.key.iter().any(|name| fold_name(name) == fold_name(field)))
    }

    /// The lines that may be a header. Below a quote, any line may be inside a value.
    fn candidates(&self) -> impl Iterator<Item = (usize, &str)> {
        let mut is_unquoted = true;
        self.filled()
            .take(2 * TITLE_LINES)
            .take_while(move |(_, line)| std::mem::replace(&mut is_unquoted, !line.contains('"')))
    }

    /// As SAP and MySQL's client draw it. Smaller frames above it hold a report's statistics.
    fn framed(&self) -> Option<Layout> {
        let is_rule_at = |at: usize| self.lines.get(at).is_some_and(|line| is_rule(line));
        let is_header = |&(at, line): &(usize, &str)| {
            at > 0
                && line.starts_with('|')
                && line.trim_end().ends_with('|')
                && !is_rule(line)
                && is_rule_at(at - 1)
                && is_rule_at(at + 1)
        };
        let merit = |&(at, line): &(usize, &str)| {
            (
                self.names_key(line.split('|')),
                line.trim_end().chars().count(),
                std::cmp::Reverse(at),
            )
        };
        let first = self.candidates().find(is_header)?;
        let is_mysql = self.lines[first.0 - 1].starts_with('+');
        let (start, header) =
            if is_mysql { first } else { self.candidates().filter(is_header).max_by_key(merit)? };
        let bars = if is_mysql { self.lines[start - 1].replace('+', "|") } else { header.into() };
        let (header, grid) = (header.trim_end().to_string(), Grid::of_frame(bars.trim_end()));
        let is_single = grid.width() == 1;
        Some(Layout {
            start,
            shape: Shape::Fixed(grid),
            pages: Pages::Framed { header, is_mysql },
            is_single,
            is_sqlcmd: false,
        })
    }

    fn ruled(&self) -> Option<Layout> {
        let has_ruler = |&(at, line): &(usize, &str)| {
            !line.starts_with("--")
                && self.lines.get(at + 1).is_some_and(|below| {
                    below.starts_with('-') && !below.contains(char::is_alphanumeric)
                })
        };
        let (start, header) = self.candidates().find(has_ruler)?;
        let (header, ruler) = (header.trim_matches('\u{c}'), self.lines[start + 1].trim_end());
        let mark = ruler.split('-').find(|mark| !mark.is_empty()).unwrap_or(" ");
        // What psql prints above its table is no title, and is not repeated.
        let above = self.filled().take_while(|(at, _)| *at < start);
        let title_lines = above.filter(|_| self.client != Some(Client::Psql)).count();
        let is_ruler = ruler.ends_with('-')
            && ruler.split(mark).all(|run| !run.is_empty() && run.bytes().all(|byte| byte == b'-'))
            && (self.client.is_some() || (ruler.contains("--") && ruler.len() > 2))
            && (title_lines == 0 || (mark == " " && self.lines[start - 1].trim().is_empty()));
        if !is_ruler {
            return None;
        }
        let is_psql = mark == "+" || self.client == Some(Client::Psql);
        let mut grid = Grid::of_ruler(ruler, is_psql);
        grid.has_tab_stops = mark != "\t" && matches!(self.client, None | Some(Client::Oracle));
        let (is_single, mut record) = (grid.width() == 1, Record::default());
        let is_padded =
            grid.cut(header, &mut record) && record.iter().all(|(name, _)| !name.is_empty());
        // Under -W, sqlcmd underlines just the names, and pads nothing.
        let is_tight =
            header.split(mark).map(|name| name.chars().count()).eq(ruler.split(mark).map(str::len))
                && !header.split(mark).any(|name| name.starts_with(' ') || name.ends_with(' '));
        let rows = || self.filled().skip_while(|(at, _)| *at <= start + 1).map(|(_, row)| row);
        let is_aligned = mark == " " && rows().all(|row| grid.cut(row, &mut record));
        // Dashes in a plain file's first row have none of the padding that a client adds below them.
        let is_padded = is_padded
            && (mark == " "
                || self.client.is_some()
                || rows().take(1).all(|row| grid.cut(row, &mut record) || is_psql));
        let shape = match is_tight && !is_aligned && (mark != " " || is_single) {
            true => Shape::Delimited(self.splitter(if is_single { "\0" } else { mark })),
            false => Shape::Fixed(Some(grid).filter(|_| is_padded)?),
        };
        let pages =
            Pages::Ruled { title_lines, header: header.trim_end().into(), ruler: ruler.into() };
        let is_sqlcmd = matches!(shape, Shape::Delimited(_)) && self.client.is_none();
        Some(Layout { start, shape, pages, is_single, is_sqlcmd })
    }

    fn splitter(&self, delimiter: &str) -> Splitter {
        // psql quotes only in its CSV format, which has no footer.
        let usual = if self.client == Some(Client::Psql) && matches!(delimiter, "|" | "\0") {
            Quote::None
        } else {
            Quote::Mark('"')
        };
        Splitter::new(delimiter, self.reading.quote.unwrap_or(usual), self.reading.escape.is_some())
    }

    fn delimited(&self) -> Option<Layout> {
        let Reading { delimiter, quote, escape, comment, .. } = self.reading;
        let lines: Vec<&str> = self.filled().map(|(_, line)| line).collect();
        let spaced = if delimiter.is_none() { self.spaced(&lines) } else { None };
        let is_plain = spaced.is_none()
            && self.client.is_none()
            && self.start == self.reading.skip_rows.unwrap_or(0)
            && delimiter.as_ref().is_none_or(|given| given.len() == 1)
            && quote.is_none_or(|quote| quote == Quote::Mark('"'))
            && escape.is_none()
            && comment.is_none();
        if is_plain {
            return None;
        }
        let is_one_name = |line: &&str| !DELIMITERS.iter().any(|own| line.contains(own));
        let delimiters = match delimiter {
            Some(given) => vec![given.as_str()],
            None if self.client == Some(Client::Psql)
                && lines.first().is_some_and(is_one_name)
                && !lines
                    .iter()
                    .take(TITLE_LINES)
                    .any(|line| line.contains('|') && self.names_key(line.split('|'))) =>
            {
                vec!["\0"]
            }
            None => DELIMITERS.to_vec(),
        };
        let splitters = spaced.map_or_else(
            || delimiters.iter().map(|own| self.splitter(own)).collect(),
            |only| vec![only],
        );
        // As for plain text, the best finds the key and fits the rows below it.
        let judged = splitters.into_iter().rev().map(|mut splitter| {
            let records = splitter.sample(&lines);
            let header =
                records.iter().position(|record| self.names_key(record.iter().map(String::as_str)));
            let table = &records[header.unwrap_or(0)..];
            let width = table.first().map_or(0, Vec::len);
            let fits = width > 1 && table.iter().all(|record| record.len() == width);
            (
                (header.is_some(), fits, width),
                table.iter().all(|record| record.len() == 1),
                splitter,
            )
        });
        let (_, is_single, splitter) = judged.max_by_key(|(merit, ..)| *merit)?;
        Some(self.plain(is_single, Shape::Delimited(splitter)))
    }

    /// If the header has one kind of delimiter, and a space follows each in it and in the rows.
    fn spaced(&self, lines: &[&str]) -> Option<Splitter> {
        let names = |line: &str, delimiter: &str| {
            self.names_key(line.split(delimiter).map(|name| name.trim().trim_matches('"')))
        };
        let has_key = |line: &&str| DELIMITERS.iter().any(|delimiter| names(line, delimiter));
        let table = &lines[lines.iter().take(TITLE_LINES).position(has_key).unwrap_or(0)..];
        let header = table.first()?;
        let [delimiter] =
            DELIMITERS.into_iter().filter(|own| header.contains(own)).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let mut splitter =
            Some(self.splitter(delimiter)).filter(|_| header.contains(&format!("{delimiter} ")))?;
        splitter.is_spaced = true;
        let is_split = splitter.sample(table).first()?.len() > 1;
        (is_split && !splitter.lacks_space).then_some(splitter)
    }
}
