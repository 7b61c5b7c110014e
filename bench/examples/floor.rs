//! The least that any diff must do: decode Parquet files, or split and hash the lines of CSV files.
//!
//! It prints the number of rows that it saw.

use std::error::Error;
use std::fs::File;
use std::os::unix::fs::FileExt;

use arrow_schema::{DataType, Field, Schema};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use rayon::prelude::*;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

fn decode(path: &str) -> Result<usize> {
    let plain = ArrowReaderMetadata::load(&File::open(path)?, ArrowReaderOptions::new())?;
    let fastest = plain.schema().fields().iter().map(|field| {
        Field::clone(field).with_data_type(match *field.data_type() {
            DataType::Utf8 => DataType::Utf8View,
            DataType::Decimal128(precision @ ..=18, scale) => DataType::Decimal64(precision, scale),
            ref other => other.clone(),
        })
    });
    let options =
        ArrowReaderOptions::new().with_schema(Schema::new(fastest.collect::<Vec<_>>()).into());
    let metadata = ArrowReaderMetadata::try_new(plain.metadata().clone(), options)?;
    let group = |group| -> Result<usize> {
        let reader =
            ParquetRecordBatchReaderBuilder::new_with_metadata(File::open(path)?, metadata.clone());
        reader
            .with_row_groups(vec![group])
            .with_batch_size(8192)
            .build()?
            .map(|batch| Ok(batch?.num_rows()))
            .sum()
    };
    (0..metadata.metadata().num_row_groups()).into_par_iter().map(group).sum()
}

fn hash_lines(path: &str) -> Result<usize> {
    const CHUNK: usize = 256 << 10;
    let file = File::open(path)?;
    let chunk = |buffer: &mut Vec<u8>, at: u64| -> Result<usize> {
        let length = file.read_at(buffer, at * CHUNK as u64)?;
        let mut start = 0;
        let lines = memchr::memchr_iter(b'\n', &buffer[..length]).inspect(|&end| {
            std::hint::black_box(xxhash_rust::xxh3::xxh3_64(
                &buffer[std::mem::replace(&mut start, end)..end],
            ));
        });
        Ok(lines.count())
    };
    (0..file.metadata()?.len().div_ceil(CHUNK as u64))
        .into_par_iter()
        .map_init(|| vec![0; CHUNK], chunk)
        .sum()
}

fn main() -> Result<()> {
    let rows =
        |path: String| if path.ends_with(".csv") { hash_lines(&path) } else { decode(&path) };
    println!("{}", std::env::args().skip(1).map(rows).sum::<Result<usize>>()?);
    Ok(())
}
