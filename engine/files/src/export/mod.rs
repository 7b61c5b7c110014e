//! Tables as database clients and ERP systems print them, and dialects of delimited text.
//!
//! The scanner in [`crate::csv`] knows one dialect, and is fast because of it. Anything else is first
//! written out in that dialect, with every row on its own line, so that messages still point to it.

mod clients;
mod fields;
mod grid;
mod layout;
mod lines;
mod rewrite;

use tabdelta_core::{Options, ReadError, Reading};

use crate::csv::CsvSource;
use crate::input::Input;
use clients::{Client, preamble, without_postamble};
use fields::ESCAPED_NULL;
use layout::{Pages, Sample, Shape};
use lines::{Lines, first_lines, without_footer};
use rewrite::{Nulls, Rewriter};

/// Opens any text that is neither JSON nor XML.
pub(crate) fn open(
    text: Input,
    key: &[String],
    reading: &Reading,
    options: &Options,
) -> Result<CsvSource, ReadError> {
    let (chunk_bytes, skipped) = (options.tuning.chunk_bytes, reading.skip_rows.unwrap_or(0));
    let length = text.len();
    let text = without_footer(text, reading.skip_footer.unwrap_or(0))?;
    let (start, prompted) = match reading.skip_rows {
        Some(lines) => (lines, None),
        // Without a header, the first line may be any text.
        None => Some(preamble(&first_lines(&text, 0)?))
            .filter(|(_, client)| !reading.no_header || *client == Some(Client::Oracle))
            .unwrap_or_default(),
    };
    let (table, footer) = without_postamble(&text, prompted.is_some())?;
    let client = footer.as_ref().map(|footer| footer.client).or(prompted);
    let lines = first_lines(&table, skipped)?;
    let Some(layout) = (Sample { lines: &lines, start, client, key, reading }).layout() else {
        let is_cut = table.len() < length && reading.skip_footer.is_none();
        let mut source = CsvSource::open(table, key, reading, &[], chunk_bytes)?;
        source.notes.extend(is_cut.then(|| "skipped a mark or a prompt at its end".into()));
        return Ok(source);
    };
    let is_ruled = matches!(layout.pages, Pages::Ruled { .. });
    let table =
        if is_ruled && footer.is_none() { without_postamble(&table, true)?.0 } else { table };
    let own = if let Shape::Delimited(splitter) = &layout.shape {
        splitter.delimiter.as_str()
    } else {
        ""
    };
    let is_mysql = matches!(layout.pages, Pages::Framed { is_mysql: true, .. });
    let spells_null =
        layout.is_sqlcmd || is_mysql || matches!(client, Some(Client::SqlServer | Client::MySql));
    let nulls = match () {
        _ if reading.escape.is_some() => {
            Some(Nulls { word: ESCAPED_NULL, is_only_way: own == "\t" && reading.null.is_empty() })
        }
        _ => (spells_null && reading.null.is_empty())
            .then_some(Nulls { word: "NULL", is_only_way: true }),
    };
    // Semicolons say that a comma may be the decimal mark.
    let delimiter = if own == ";" { ";" } else { "," };
    let names: Vec<String> =
        reading.widths.iter().filter_map(|width| width.column.clone()).collect();
    if !names.is_empty() && names.len() != reading.widths.len() {
        return Err("--widths must name all of its fields, or none".into());
    }
    let plain = Reading {
        delimiter: Some(delimiter.into()),
        no_header: reading.no_header || !names.is_empty(),
        // The lines above the header are blank by now, unless a title is still to be found.
        skip_rows: (reading.skip_rows.is_some() || !matches!(layout.pages, Pages::None))
            .then_some(0),
        ..reading.clone()
    };
    let above = lines
        .iter()
        .take(layout.start)
        .skip(skipped)
        .filter(|line| !line.trim().is_empty())
        .count();
    let found = match (&layout.shape, &footer) {
        (_, Some(footer)) => Some(format!("its footer, {:?}, agrees with its rows", footer.text)),
        (Shape::Fixed(_), _) if reading.widths.is_empty() => {
            Some("its columns have fixed widths".into())
        }
        (Shape::Delimited(own), _) if own.is_spaced => {
            Some("the space after each delimiter is not data".into())
        }
        _ => is_ruled.then(|| "skipped the dashes below its header".into()),
    };
    // SQL*Plus alone leaves out the padding of empty fields, and has a blank line above its header.
    let is_padded = is_ruled
        && footer.is_none()
        && client != Some(Client::Oracle)
        && lines[..layout.start].last().is_none_or(|above| !above.trim().is_empty());
    let (budget, has_footer, mut counts) = (options.memory, footer.is_some(), (0, 0));
    let mut rewriter = Rewriter {
        layout,
        reading,
        nulls,
        delimiter: delimiter.as_bytes()[0],
        has_footer,
        is_padded,
        budget,
        names: &names,
    };
    let rewritten = table.converted(options, |out| {
        rewriter.run(Lines::new(&table)?, out).map(|found| counts = found)
    })?;
    let mut source = CsvSource::open(rewritten, key, &plain, &names, chunk_bytes)?;
    let rows = counts.0.saturating_sub(source.lines_above_rows() as u64);
    if let Some(footer) = footer.as_ref().filter(|footer| footer.rows != rows) {
        return Err(format!("its footer says {:?}, but it holds {rows}, so it is cut or damaged, or a value spans several lines. Lines above the table need --skip-rows", footer.text).into());
    }
    source.notes.extend(found);
    source.notes.extend((above > 0).then(|| format!("skipped lines above the table: {above}")));
    source.notes.extend(
        nulls
            .filter(|_| counts.1 > 0)
            .map(|nulls| format!("NULLs written as {}: {}", nulls.word, counts.1)),
    );
    Ok(source)
}
