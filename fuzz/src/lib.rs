//! What the fuzz targets share. libFuzzer aborts on any panic, even one that the engine would catch.

use std::cell::RefCell;
use std::io::{Seek, Write};

use arrow_array::RecordBatch;
use tabdelta_core::{Options, Side, Source, read_all};
use tempfile::NamedTempFile;

/// Reads `data` as a file with this extension. Its first byte picks a key, and a size of chunk that
/// is small enough to put seams everywhere. Each split's last row must read the same on its own.
pub fn read(data: &[u8], extension: &str) -> Option<(Box<dyn Source>, Vec<RecordBatch>)> {
    thread_local!(static FILE: RefCell<Option<NamedTempFile>> = const { RefCell::new(None) });
    let (&choice, text) = data.split_first()?;
    let path = FILE.with_borrow_mut(|file| {
        let file = file.get_or_insert_with(|| {
            rayon::ThreadPoolBuilder::new()
                .num_threads(1)
                .use_current_thread()
                .build_global()
                .unwrap();
            NamedTempFile::with_suffix(format!(".{extension}")).unwrap()
        });
        file.rewind()
            .and_then(|()| file.write_all(text))
            .and_then(|()| file.as_file().set_len(text.len() as u64))
            .unwrap();
        file.path().to_owned()
    });
    let mut options = Options::default();
    options.tuning.chunk_bytes = Some(3 + usize::from(choice >> 1).pow(2) / 8);
    let source =
        tabdelta_files::open(&path, &["id".into()][..usize::from(choice & 1)], Side::Old, &options)
            .ok()?;
    let batches = read_all(&*source).collect::<Result<Vec<_>, _>>().ok()?;
    batches
        .iter()
        .flat_map(RecordBatch::columns)
        .for_each(|column| column.to_data().validate_full().unwrap());
    let columns: Vec<usize> = (0..source.schema().fields().len()).collect();
    for (whole, again) in source.splits(&columns).unwrap().zip(source.splits(&columns).unwrap()) {
        let whole: Vec<_> = whole.unwrap().read(None).unwrap().map(Result::unwrap).collect();
        if let Some(last) = whole.last() {
            let rows: usize = whole.iter().map(RecordBatch::num_rows).sum();
            let alone =
                again.unwrap().read(Some(&[rows as u32 - 1])).unwrap().next().unwrap().unwrap();
            assert_eq!(alone, last.slice(last.num_rows() - 1, 1));
        }
    }
    Some((source, batches))
}
