//! A snapshot, rebuilt from the one before it.

use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::DataType;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaDataReader};
use rand::prelude::*;
use tabdelta::internal::Tuning;
use tabdelta::{Diff, Error, Options, Rebuild, Table};

use crate::snapshots::{Format, Key, batch, parts, place, store};
use crate::support::{on_threads, save, stream};

/// The stored bytes of each row group.
fn row_groups(path: &Path) -> Vec<Vec<u8>> {
    let bytes = std::fs::read(path).unwrap();
    let footer = ParquetMetaDataReader::new().parse_and_finish(&std::fs::File::open(path).unwrap());
    let chunk = |(start, length): (u64, u64)| &bytes[start as usize..][..length as usize];
    let groups = footer.unwrap().row_groups().to_vec();
    groups
        .iter()
        .map(|group| {
            group.columns().iter().flat_map(|own| chunk(own.byte_range())).copied().collect()
        })
        .collect()
}

#[test]
fn the_result_equals_new_and_has_the_bytes_of_untouched_row_groups() {
    for seed in 0..50 {
        println!("seed {seed}");
        let (mut random, folder) = (StdRng::seed_from_u64(seed), tempfile::tempdir().unwrap());
        let (key, format) = (
            Key::ALL[seed as usize / 10],
            [Format::RowGroups, Format::ALL[seed as usize % 5]][seed as usize % 2],
        );
        let mut sides = [parts(8, 40), parts(8, 40)];
        let [(edited, row), (shrunk, deleted), (grown, inserted)] =
            [(); 3].map(|()| place(&sides[0], &mut random));
        sides[1][edited][row].edits[random.random_range(0..2)] += 1;
        sides[1][shrunk].remove(deleted);
        sides[0][grown].remove(inserted);
        let [old, new] = [0, 1].map(|side| {
            store(&sides[side], key, format, seed / 2, &folder.path().join(format!("side{side}")))
        });
        let tuning =
            Tuning { spill_after: [0, usize::MAX][seed as usize / 4 % 2], ..Tuning::default() };
        let options = match seed % 3 {
            0 => Options { no_key: true, ..Options::default() },
            rest => Options { no_before: rest == 1, ..Options::keyed(key.names().iter().copied()) },
        };
        let (changes, result) =
            (folder.path().join("changes"), folder.path().join("result.parquet"));
        Diff::new(Table::file(&old), Table::file(&new), options.clone()).write(&changes).unwrap();
        let runtime = on_threads(*[1, 3, 64].choose(&mut random).unwrap());
        let rebuild = Rebuild {
            base: Table::file(&old),
            options: Options { tuning, ..Options::default() },
            overwrite: false,
            runtime,
        };
        rebuild.write(&changes, &result).unwrap();
        assert!(
            Diff::new(Table::file(&result), Table::file(&new), options)
                .summarise()
                .unwrap()
                .is_same()
        );
        if format == Format::RowGroups {
            let (before, after) = (row_groups(&old), row_groups(&result));
            assert!((0..8).all(|at| [edited, shrunk].contains(&at) || after.contains(&before[at])));
        }
    }
}

#[test]
fn a_base_that_repeats_an_untouched_key_is_refused() {
    let (folder, mut sides) =
        (tempfile::tempdir().unwrap(), [parts(3, 40), parts(3, 40), parts(3, 40)]);
    sides[1][0][0].edits[1] += 1;
    sides[2][2][5] = sides[2][1][5];
    let [old, new, base] = [0, 1, 2].map(|at| {
        store(&sides[at], Key::Rising, Format::RowGroups, 0, &folder.path().join(at.to_string()))
    });
    let (changes, result) = (folder.path().join("changes"), folder.path().join("result.parquet"));
    Diff::new(Table::file(old), Table::file(new), Options::keyed(["id"])).write(&changes).unwrap();
    let rebuild = Rebuild {
        base: Table::file(base),
        options: Options::default(),
        overwrite: false,
        runtime: on_threads(2),
    };
    assert!(matches!(rebuild.write(&changes, &result), Err(Error::DuplicateKeys { .. })));
    assert!(!result.exists());
}

#[test]
fn a_column_of_another_type_is_recoded_beside_the_copied_ones() {
    let (folder, mut rows) = (tempfile::tempdir().unwrap(), parts(1, 100).concat());
    let old = batch(&rows, Key::Rising, true);
    rows[99].edits[1] += 1;
    let new = batch(&rows, Key::Rising, true);
    let narrow = old.schema_ref().fields().iter().zip(old.columns()).map(|(field, column)| {
        let narrowed =
            (field.name() == "count").then(|| arrow_cast::cast(column, &DataType::Int32).unwrap());
        (field.name(), narrowed.unwrap_or(column.clone()), field.is_nullable())
    });
    let [base, changes, result] =
        ["base.parquet", "changes", "result.parquet"].map(|name| folder.path().join(name));
    save(&RecordBatch::try_from_iter_with_nullable(narrow).unwrap(), &base, 30);
    Diff::new(Table::file(&base), stream(&new, 50), Options::keyed(["id"]))
        .write(&changes)
        .unwrap();
    let rebuild = Rebuild {
        base: Table::file(base),
        options: Options::default(),
        overwrite: false,
        runtime: on_threads(3),
    };
    assert_eq!(
        rebuild.write(&changes, &result).unwrap().notes,
        ["row groups copied as they were stored: 3"]
    );
    let found = Diff::new(Table::file(result), stream(&new, 50), Options::keyed(["id"]))
        .summarise()
        .unwrap();
    assert!(found.is_same() && found.schema.retyped.is_empty());
}

#[test]
fn a_damaged_page_is_not_copied() {
    assert_damage_is_refused(|chunk| chunk.data_page_offset() as usize);
}

#[test]
fn damaged_text_without_a_checksum_is_not_copied() {
    // A dictionary's page ends with the text of its last value.
    assert_damage_is_refused(|chunk| chunk.data_page_offset() as usize - 4);
}

/// Overwrites four bytes of a column of text, in a row group that no change touches.
fn assert_damage_is_refused(place: fn(&ColumnChunkMetaData) -> usize) {
    let (folder, mut rows) = (tempfile::tempdir().unwrap(), parts(1, 100).concat());
    let [base, changes, result] =
        ["base.parquet", "changes", "result.parquet"].map(|name| folder.path().join(name));
    save(&batch(&rows, Key::Rising, true), &base, 30);
    rows[99].edits[1] += 1;
    let new = stream(&batch(&rows, Key::Rising, true), 50);
    Diff::new(Table::file(&base), new, Options::keyed(["id"])).write(&changes).unwrap();
    let footer = ParquetMetaDataReader::new()
        .parse_and_finish(&std::fs::File::open(&base).unwrap())
        .unwrap();
    let (mut bytes, text) = (
        std::fs::read(&base).unwrap(),
        footer
            .row_group(0)
            .columns()
            .iter()
            .find(|chunk| chunk.column_path().string() == "note")
            .unwrap(),
    );
    bytes[place(text)..][..4].fill(0xff);
    std::fs::write(&base, bytes).unwrap();
    let rebuild = Rebuild {
        base: Table::file(base),
        options: Options::default(),
        overwrite: false,
        runtime: on_threads(2),
    };
    assert!(rebuild.write(&changes, &result).unwrap_err().to_string().contains("damaged"));
    assert!(!result.exists());
}
