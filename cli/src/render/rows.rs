//! The first changed rows.

use tabdelta::ChangedRow;

use super::text::{escaped, padded, value, versions, widest};
use super::{DELETE, INSERT, QUIET, UPDATE, paint};

/// Columns that don't fit in this width are left out of a table of whole rows.
const TABLE_WIDTH: usize = 118;

/// The most changed cells that are listed for one row.
const CELLS_PER_ROW: usize = 12;

/// A line for each changed cell: the key, the column, and old → new.
pub fn changed_cells(rows: &[ChangedRow]) -> Vec<String> {
    let key = |row: &ChangedRow| {
        let parts = row
            .key
            .iter()
            .map(|(name, text)| format!("{}={}", escaped(name), value(text.as_deref(), 0)));
        parts.collect::<Vec<_>>().join(" ")
    };
    let keys: Vec<String> = rows.iter().map(key).collect();
    let names: Vec<String> = rows
        .iter()
        .flat_map(|row| row.changes.iter().take(CELLS_PER_ROW))
        .map(|cell| escaped(&cell.column))
        .collect();
    let (key_width, name_width) = (widest(&keys), widest(&names));
    let mut lines = Vec::new();
    for (row, key) in rows.iter().zip(&keys) {
        let mut lead = format!("{} {}", paint(UPDATE, "~"), padded(key, key_width));
        for cell in row.changes.iter().take(CELLS_PER_ROW) {
            let [old, new] = versions(cell.old.as_deref(), cell.new.as_deref());
            let name = padded(&escaped(&cell.column), name_width);
            lines.push(format!("{lead}  {name}  {} → {}", paint(DELETE, old), paint(INSERT, new)));
            lead = " ".repeat(key_width + 2);
        }
        if row.changes.len() > CELLS_PER_ROW {
            lines.push(format!(
                "{lead}  {}",
                paint(QUIET, format!("and {} more", row.changes.len() - CELLS_PER_ROW))
            ));
        }
    }
    lines
}

/// A table with the key first and as many other columns as fit.
pub fn whole_rows(rows: &[ChangedRow], sign: &str) -> Vec<String> {
    let Some(first) = rows.first() else { return Vec::new() };
    let mut lines = vec![String::new(); rows.len() + 1];
    let (mut used, mut left_out) = (0, 0);
    for (at, (name, _)) in first.key.iter().chain(&first.values).enumerate() {
        let cells = rows.iter().filter_map(|row| row.key.iter().chain(&row.values).nth(at));
        let column: Vec<String> = [escaped(name)]
            .into_iter()
            .chain(cells.map(|(_, text)| value(text.as_deref(), 0)))
            .collect();
        let width = widest(&column) + 2;
        used += width;
        if at > 0 && used > TABLE_WIDTH {
            left_out = first.key.len() + first.values.len() - at;
            break;
        }
        lines.iter_mut().zip(&column).for_each(|(line, cell)| *line += &padded(cell, width));
    }
    if left_out > 0 {
        lines[0] += &format!("(and {left_out} more)");
    }
    let header = format!("  {}", paint(QUIET, lines[0].trim_end()));
    [header]
        .into_iter()
        .chain(lines[1..].iter().map(|line| format!("{sign} {}", line.trim_end())))
        .collect()
}
