//! Tells a file's format and opens its reader.

use std::path::Path;

use tabdelta_core::{Options, ReadError, Source, catch_panic};

use crate::csv::CsvSource;
use crate::digest::{DigestSource, METADATA_KEY};
use crate::input::Input;
use crate::ipc::{IpcFileSource, IpcStreamSource};
use crate::parquet::ParquetSource;

/// Opens a Parquet, Arrow IPC or CSV file, or a digest. Its first bytes decide which, not its name.
///
/// `key` is empty when whole rows are compared. In a CSV file it tells the header from a title above
/// it, and means that a row without any value is not data.
pub fn open(path: &Path, key: &[String], options: &Options) -> Result<Box<dyn Source>, ReadError> {
    let input = Input::open(path, options)?;
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    catch_panic(|| open_input(input, &extension, key))
        .map_err(|panic| format!("the file is damaged ({panic})"))?
}

fn open_input(input: Input, extension: &str, key: &[String]) -> Result<Box<dyn Source>, ReadError> {
    let refuse = |why: &str| Err(why.into());
    let start = input.read(0, input.len().min(8) as usize)?;
    let is_named_text = matches!(extension, "csv" | "tsv" | "txt");
    match (&start[..], extension) {
        ([], _) => refuse("the file is empty"),
        // A header may well start with a column named PAR1, but not go on with a control character.
        ([b'P', b'A', b'R', b'1', next, ..], _) if !is_named_text || *next == 0x15 => {
            let file = ParquetSource::open(input)?;
            Ok(match file.metadata_value(METADATA_KEY) {
                Some(description) => Box::new(DigestSource::open(file, &description)?),
                None => Box::new(file),
            })
        }
        (b"ARROW1\0\0", _) => Ok(Box::new(IpcFileSource::open(input)?)),
        ([0xFF, 0xFF, 0xFF, 0xFF, ..], _) => Ok(Box::new(IpcStreamSource::open(input)?)),
        ([0x1F, 0x8B, ..] | [0x28, 0xB5, 0x2F, 0xFD, ..], _) => {
            refuse("the file is compressed; decompress it first")
        }
        ([b'P', b'K', 3, 4, ..] | [0xD0, 0xCF, 0x11, 0xE0, ..], _) => {
            refuse("the file is a workbook or a zip archive; save the table as CSV first")
        }
        (_, "parquet" | "pq" | "digest") => refuse(
            "it does not start as a Parquet file does, so it is damaged, encrypted or misnamed",
        ),
        (_, "arrow" | "arrows" | "ipc" | "feather") => {
            refuse("it does not start as an Arrow IPC file does, so it is damaged or misnamed")
        }
        (_, "json" | "jsonl" | "ndjson" | "xml") => {
            refuse("only Parquet, CSV and Arrow IPC files can be compared")
        }
        _ => Ok(Box::new(CsvSource::open(input, key)?)),
    }
}
