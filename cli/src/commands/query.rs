//! `tabdelta query`.

use std::io::{BufWriter, ErrorKind, Write};
use std::path::PathBuf;

use clap::ValueEnum;
use tabdelta::flags::ResourceFlags;
use tabdelta::internal::{RowWriter, first_rows};
use tabdelta::{Error, RowFormat, Source, read_all};

use super::{Failure, print};
use crate::render;

/// The most rows on the screen. The other formats have all.
const SCREEN_ROWS: usize = 100;

/// Run SQL on a change set's inserts, updates, deletes and before
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tabdelta query changes/ 'SELECT city, count(*) FROM inserts GROUP BY city'
  tabdelta query changes/ 'SELECT id, b.price AS was, u.price FROM before b JOIN updates u USING (id)' --format csv")]
pub struct Args {
    /// A folder that `tabdelta diff -o` wrote
    dir: PathBuf,
    /// One SELECT
    sql: String,
    /// Write every row, whole [default: the first 100, as a table]
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten)]
    resources: ResourceFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Csv,
    Jsonl,
    Markdown,
}

pub fn run(args: Args) -> Result<u8, Failure> {
    let result = tabdelta::query(&args.dir, &args.sql, &args.resources.options())?;
    let mut batches = read_all(&result)
        .map(|batch| batch.map_err(|error| Error::Sql { place: None, cause: error.cause }));
    let Some(format) = args.format else {
        let (mut first, mut rows) = (Vec::new(), 0);
        for batch in batches {
            let batch = batch?;
            first.extend(first_rows(
                &batch.slice(0, batch.num_rows().min(SCREEN_ROWS - first.len())),
                &[],
            ));
            rows += batch.num_rows() as u64;
        }
        return print(&(), false, || render::result(&first, rows)).map(|()| 0);
    };
    let format =
        [RowFormat::Delimited(','), RowFormat::JsonLines, RowFormat::Markdown][format as usize];
    let names: Vec<String> =
        result.schema().fields().iter().map(|field| field.name().clone()).collect();
    if let Some((_, name)) = names
        .iter()
        .enumerate()
        .find(|(at, name)| format == RowFormat::JsonLines && names[..*at].contains(name))
    {
        return Err(Error::InvalidOptions(format!(
            "JSON can't have two members named {name:?}; rename one with AS"
        ))
        .into());
    }
    let writer = RowWriter::new(format, names);
    let mut out = BufWriter::new(std::io::stdout());
    let mut written = writer.write_header(&mut out);
    while written.is_ok()
        && let Some(batch) = batches.next()
    {
        written = writer.write(&batch?, &mut out);
    }
    match written.and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::Io { doing: "write to standard output", cause })
        }
        _ => Ok(0),
    }
}
