//! Small tables, and files that hold them.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch, RecordBatchIterator};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use tabdelta::{Counts, Runtime, Table};

/// The values in `v`, numbered from 0 in `id`.
pub fn numbered(values: impl Array + 'static) -> RecordBatch {
    let values = arrow_array::make_array(values.to_data());
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..values.len() as i64));
    RecordBatch::try_from_iter_with_nullable([("id", ids, true), ("v", values, true)]).unwrap()
}

pub fn ids(ids: impl IntoIterator<Item = i64>) -> RecordBatch {
    RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from_iter_values(ids)) as ArrayRef)])
        .unwrap()
}

pub fn slices(table: &RecordBatch, rows: usize) -> Vec<RecordBatch> {
    (0..table.num_rows())
        .step_by(rows)
        .map(|start| table.slice(start, rows.min(table.num_rows() - start)))
        .collect()
}

pub fn stream(table: &RecordBatch, batch_rows: usize) -> Table<'static> {
    Table::reader(
        "stream",
        RecordBatchIterator::new(slices(table, batch_rows).into_iter().map(Ok), table.schema()),
    )
}

/// Saves a table in the format that the path's extension names.
pub fn save(table: &RecordBatch, path: &Path, batch_rows: usize) -> PathBuf {
    let (file, batches) = (File::create(path).unwrap(), slices(table, batch_rows));
    match path.extension().unwrap().to_str().unwrap() {
        "parquet" => {
            let properties =
                WriterProperties::builder().set_max_row_group_row_count(Some(batch_rows)).build();
            let mut writer = ArrowWriter::try_new(file, table.schema(), Some(properties)).unwrap();
            writer.write(table).unwrap();
            writer.close().unwrap();
        }
        "arrow" => {
            let mut writer = FileWriter::try_new_buffered(file, &table.schema()).unwrap();
            batches.iter().for_each(|batch| writer.write(batch).unwrap());
            writer.finish().unwrap();
        }
        "arrows" => {
            let mut writer = StreamWriter::try_new_buffered(file, &table.schema()).unwrap();
            batches.iter().for_each(|batch| writer.write(batch).unwrap());
            writer.finish().unwrap();
        }
        _ => std::fs::write(path, csv(table)).unwrap(),
    }
    path.into()
}

fn csv(table: &RecordBatch) -> String {
    let names = table.schema_ref().fields().iter().map(|field| field.name().clone()).collect();
    let quoted = |value: Option<String>| {
        value.map_or(String::new(), |text| format!("\"{}\"", text.replace('"', "\"\"")))
    };
    let rows = texts(std::slice::from_ref(table))
        .into_iter()
        .map(|row| row.into_iter().map(quoted).collect());
    [names].into_iter().chain(rows).map(|fields: Vec<String>| fields.join(",") + "\n").collect()
}

/// Every value as Arrow prints it.
pub fn texts(batches: &[RecordBatch]) -> Vec<Vec<Option<String>>> {
    let options = FormatOptions::new().with_null("NULL");
    let rows = batches.iter().flat_map(|batch| {
        let columns: Vec<_> = batch
            .columns()
            .iter()
            .map(|column| {
                (column.logical_nulls(), ArrayFormatter::try_new(column, &options).unwrap())
            })
            .collect();
        (0..batch.num_rows()).map(move |row| {
            let cells = columns.iter().map(|(nulls, column)| {
                nulls
                    .as_ref()
                    .is_none_or(|nulls| nulls.is_valid(row))
                    .then(|| column.value(row).to_string())
            });
            cells.collect()
        })
    });
    rows.collect()
}

pub fn counts(inserts: u64, updates: u64, deletes: u64, unchanged: u64) -> Counts {
    Counts { inserts, updates, deletes, unchanged }
}

pub fn on_threads(threads: usize) -> Runtime {
    Runtime { threads: threads.try_into().ok(), ..Runtime::default() }
}
