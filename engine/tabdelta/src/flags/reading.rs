//! The flags for reading text, for both sides or for one.

use super::scoped;
use crate::{Reading, Result, Spelling};

/// How text files and sheets are read.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Reading (for one side: --old-encoding, --new-null and so on)", about = None, long_about = None)]
pub struct ReadingFlags {
    /// The encoding of text without a byte order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// The character between fields, or tab or space [default: whichever of , ; | and tab fits]
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    delimiter: Option<char>,
    /// The first row is data. Columns take the other side's names, or else column1, column2, …
    #[arg(long)]
    no_header: bool,
    /// Pass over this many lines before the header
    #[arg(long, value_name = "N")]
    skip_rows: Option<usize>,
    /// The XML element that is a row, or the JSON member that holds the rows
    #[arg(long, value_name = "NAME")]
    record: Option<String>,
    /// An unquoted field that means NULL, such as NA or ''; empty text then differs from NULL
    #[arg(long, value_name = "[COL=]TEXT", allow_hyphen_values = true)]
    null: Vec<String>,
    /// The decimal mark, point or comma, where a column doesn't settle it
    #[arg(long, value_name = "[COL=]MARK")]
    decimal: Vec<String>,
    /// dmy, mdy, ymd or a pattern such as %d%m%Y, where a column doesn't settle it
    #[arg(long, value_name = "[COL=]FORMAT")]
    date_format: Vec<String>,
    #[command(flatten)]
    old: Old,
    #[command(flatten)]
    new: New,
}

macro_rules! one_side {
    ($name:ident: $encoding:ident $delimiter:ident $no_header:ident $skip_rows:ident $record:ident $null:ident $decimal:ident $date_format:ident) => {
        #[derive(Clone, Debug, clap::Args)]
        struct $name {
            #[arg(long, hide = true)]
            $encoding: Option<String>,
            #[arg(long, hide = true, value_parser = delimiter)]
            $delimiter: Option<char>,
            #[arg(long, hide = true)]
            $no_header: bool,
            #[arg(long, hide = true)]
            $skip_rows: Option<usize>,
            #[arg(long, hide = true)]
            $record: Option<String>,
            #[arg(long, hide = true, allow_hyphen_values = true)]
            $null: Vec<String>,
            #[arg(long, hide = true)]
            $decimal: Vec<String>,
            #[arg(long, hide = true)]
            $date_format: Vec<String>,
        }

        impl $name {
            fn over(&self, both: &ReadingFlags) -> Result<Reading> {
                Ok(Reading {
                    encoding: self.$encoding.clone().or(both.encoding.clone()),
                    delimiter: self.$delimiter.or(both.delimiter),
                    no_header: self.$no_header || both.no_header,
                    skip_rows: self.$skip_rows.or(both.skip_rows),
                    record: self.$record.clone().or(both.record.clone()),
                    null: scoped("--null", &[&both.null[..], &self.$null].concat(), |text| {
                        Ok(text.into())
                    })?,
                    decimal: scoped(
                        "--decimal",
                        &[&both.decimal[..], &self.$decimal].concat(),
                        Spelling::decimal,
                    )?,
                    date_format: scoped(
                        "--date-format",
                        &[&both.date_format[..], &self.$date_format].concat(),
                        Spelling::date_format,
                    )?,
                })
            }
        }
    };
}

one_side!(Old: old_encoding old_delimiter old_no_header old_skip_rows old_record old_null old_decimal old_date_format);
one_side!(New: new_encoding new_delimiter new_no_header new_skip_rows new_record new_null new_decimal new_date_format);

impl ReadingFlags {
    /// How OLD and NEW are read.
    pub fn sides(&self) -> Result<[Reading; 2]> {
        Ok([self.old.over(self)?, self.new.over(self)?])
    }
}

fn delimiter(text: &str) -> Result<char, &'static str> {
    match text.to_lowercase().as_str() {
        "tab" | "\\t" => Ok('\t'),
        "space" => Ok(' '),
        "comma" => Ok(','),
        "semicolon" => Ok(';'),
        "pipe" => Ok('|'),
        _ => text
            .parse()
            .ok()
            .filter(char::is_ascii)
            .ok_or("give one ASCII character, or tab or space"),
    }
}
