//! Changes for people and for other programs.
//!
//! A [`Feed`] is a sink that turns changed rows into lines of text. A [`Review`] is a sink that keeps
//! what a report shows, as a [`TableReport`]; a [`ReportFormat`] renders some of those as one file.
//! [`RowWriter`] writes plain rows as text.

mod feed;
mod html;
mod layout;
mod printer;
mod review;
mod rows;
mod xlsx;

use std::path::Path;

use tabdelta_core::BoxError;

pub use feed::{Feed, FeedFormat};
pub use review::{Review, TableReport};
pub use rows::{RowFormat, RowWriter};

/// The kinds of report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReportFormat {
    /// One self-contained page.
    Html,
    /// A workbook.
    Xlsx,
}

/// One table of a report.
pub struct Entry {
    /// What the report calls it.
    pub name: String,
    /// Its comparison, or why there is none.
    pub outcome: Result<TableReport, String>,
}

impl ReportFormat {
    /// The format that a file's extension names.
    pub fn of(file: &Path) -> Option<ReportFormat> {
        match file.extension()?.to_str()?.to_lowercase().as_str() {
            "html" | "htm" => Some(ReportFormat::Html),
            "xlsx" => Some(ReportFormat::Xlsx),
            _ => None,
        }
    }

    /// Whether a file that starts so is a page that tabdelta wrote.
    pub fn is_own_page(start: &[u8]) -> bool {
        start.starts_with(html::START.as_bytes())
    }

    /// The report's bytes.
    pub fn render(self, entries: &[Entry]) -> Result<Vec<u8>, BoxError> {
        match self {
            ReportFormat::Html => html::render(entries).map(String::into_bytes),
            ReportFormat::Xlsx => Ok(xlsx::render(entries)?),
        }
    }
}
