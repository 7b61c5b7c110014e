//! The flags for reading text, for both sides or for one.

use clap::builder::NonEmptyStringValueParser;

use super::scoped;
use crate::{Escape, Quote, Reading, Result, Scoped, Spelling};

/// How text files and sheets are read.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Reading (for one side: --old-encoding, --new-null and so on)", about = None, long_about = None)]
pub struct ReadingFlags {
    /// The encoding of text without a byte order mark, such as windows-1252 or cp850 [default: utf-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// What stands between fields, such as ^, ~|~, tab or space [default: whichever of , ; | and tab fits]
    #[arg(long, value_name = "TEXT", value_parser = delimiter, allow_hyphen_values = true)]
    delimiter: Option<String>,
    /// The character that encloses a field, or none if quotes are data [default: "]
    #[arg(long, value_name = "CHAR", value_parser = quote)]
    quote: Option<Quote>,
    /// With backslash, \" is a quote, \n a line end and \N NULL, as MySQL and PostgreSQL write them
    #[arg(long, value_name = "STYLE", value_parser = escape)]
    escape: Option<Escape>,
    /// Pass over the lines that start with this
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new(), allow_hyphen_values = true)]
    comment: Option<String>,
    /// The characters in each field of text without delimiters, as in id=3,name=12, or 3,12 below a header
    #[arg(long, value_name = "[NAME=]N,…", value_delimiter = ',', value_parser = width)]
    widths: Vec<Scoped<usize>>,
    /// The first row is data. Columns take the other side's names, or else column1, column2, …
    #[arg(long)]
    no_header: bool,
    /// Pass over this many lines before the header
    #[arg(long, value_name = "N")]
    skip_rows: Option<usize>,
    /// Pass over this many lines at the end
    #[arg(long, value_name = "N")]
    skip_footer: Option<usize>,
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
    ($name:ident: $encoding:ident $delimiter:ident $quote:ident $escape:ident $comment:ident $widths:ident $no_header:ident $skip_rows:ident $skip_footer:ident $record:ident $null:ident $decimal:ident $date_format:ident) => {
        #[derive(Clone, Debug, clap::Args)]
        struct $name {
            #[arg(long, hide = true)]
            $encoding: Option<String>,
            #[arg(long, hide = true, value_parser = delimiter, allow_hyphen_values = true)]
            $delimiter: Option<String>,
            #[arg(long, hide = true, value_parser = quote)]
            $quote: Option<Quote>,
            #[arg(long, hide = true, value_parser = escape)]
            $escape: Option<Escape>,
            #[arg(long, hide = true, value_parser = NonEmptyStringValueParser::new(), allow_hyphen_values = true)]
            $comment: Option<String>,
            #[arg(long, hide = true, value_delimiter = ',', value_parser = width)]
            $widths: Vec<Scoped<usize>>,
            #[arg(long, hide = true)]
            $no_header: bool,
            #[arg(long, hide = true)]
            $skip_rows: Option<usize>,
            #[arg(long, hide = true)]
            $skip_footer: Option<usize>,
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
                    delimiter: self.$delimiter.clone().or(both.delimiter.clone()),
                    quote: self.$quote.or(both.quote),
                    escape: self.$escape.or(both.escape),
                    comment: self.$comment.clone().or(both.comment.clone()),
                    widths: if self.$widths.is_empty() { &both.widths } else { &self.$widths }.clone(),
                    skip_footer: self.$skip_footer.or(both.skip_footer),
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

one_side!(Old: old_encoding old_delimiter old_quote old_escape old_comment old_widths old_no_header old_skip_rows old_skip_footer old_record old_null old_decimal old_date_format);
one_side!(New: new_encoding new_delimiter new_quote new_escape new_comment new_widths new_no_header new_skip_rows new_skip_footer new_record new_null new_decimal new_date_format);

impl ReadingFlags {
    /// How OLD and NEW are read.
    pub fn sides(&self) -> Result<[Reading; 2]> {
        Ok([self.old.over(self)?, self.new.over(self)?])
    }
}

fn delimiter(text: &str) -> Result<String, &'static str> {
    Ok(String::from(match text.to_lowercase().as_str() {
        "tab" | "\\t" => "\t",
        "space" => " ",
        "comma" => ",",
        "semicolon" => ";",
        "pipe" => "|",
        _ if text.is_empty() || text.contains(['\r', '\n']) => {
            return Err("give some characters, or tab or space");
        }
        _ => text,
    }))
}

fn quote(text: &str) -> Result<Quote, &'static str> {
    match text.parse::<char>() {
        Ok(mark) if !mark.is_whitespace() => Ok(Quote::Mark(mark)),
        _ if text.is_empty() || text.eq_ignore_ascii_case("none") => Ok(Quote::None),
        _ => Err("give one character, or none"),
    }
}

fn escape(text: &str) -> Result<Escape, &'static str> {
    (text == "\\" || text.eq_ignore_ascii_case("backslash"))
        .then_some(Escape::Backslash)
        .ok_or("give backslash")
}

fn width(text: &str) -> Result<Scoped<usize>, &'static str> {
    let (column, width) = text
        .rsplit_once('=')
        .map_or((None, text), |(name, width)| (Some(name.trim().into()), width));
    let value = width.trim().parse().ok().filter(|width| (1..1 << 30).contains(width));
    Ok(Scoped { column, value: value.ok_or("give widths such as id=3,name=12 or 3,12")? })
}
