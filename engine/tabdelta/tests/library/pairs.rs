//! Tolerances and paired versions against a naive answer, and JSON against the types that it spells.

use std::sync::{Arc, Mutex};

use arrow_array::builder::{Int32Builder, MapBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Int64Type};
use arrow_array::{
    ArrayRef, Date32Array, Decimal128Array, Float64Array, Int64Array, ListArray, RecordBatch,
    StructArray,
};
use rand::prelude::*;
use tabdelta::internal::Tuning;
use tabdelta::{ChangeKind, ColumnRule, Diff, FeedFormat, Options, Pairs, RowFormat, Sink, Table};

use crate::support::{counts, numbered, on_threads, stream};

#[derive(Default)]
struct Keys(Mutex<[Vec<i64>; 5]>);

fn keys(rows: &RecordBatch) -> &[i64] {
    rows["id"].as_primitive::<Int64Type>().values()
}

impl Sink for Keys {
    fn write(&self, kind: ChangeKind, rows: RecordBatch) -> tabdelta::Result<()> {
        self.0.lock().unwrap()[kind as usize].extend(keys(&rows));
        Ok(())
    }

    fn write_pairs(&self, pairs: &Pairs) -> tabdelta::Result<()> {
        assert_eq!(keys(&pairs.old), keys(&pairs.new));
        self.0.lock().unwrap()[4].extend(keys(&pairs.new));
        Ok(())
    }
}

#[test]
fn a_tolerance_keeps_exactly_the_rows_that_are_further_apart() {
    for seed in 0..40 {
        let mut random = StdRng::seed_from_u64(seed);
        let old: Vec<(i64, i64)> =
            (0..600).map(|id| (id, random.random_range(-99_999..99_999))).collect();
        let mut new: Vec<_> =
            old[9..].iter().map(|&(id, cents)| (id, cents + random.random_range(-5..=5))).collect();
        let expected: Vec<i64> = new
            .iter()
            .filter(|(id, cents)| (cents - old[*id as usize].1).abs() > 3)
            .map(|(id, _)| *id)
            .collect();
        new.shuffle(&mut random);
        let table = |rows: &[(i64, i64)], is_float: bool| {
            let values: ArrayRef = match is_float {
                true => Arc::new(Float64Array::from_iter_values(
                    rows.iter().map(|(_, cents)| *cents as f64 / 100.0),
                )),
                false => Arc::new(
                    Decimal128Array::from_iter_values(
                        rows.iter().map(|(_, cents)| (*cents).into()),
                    )
                    .with_precision_and_scale(9, 2)
                    .unwrap(),
                ),
            };
            let ids: ArrayRef =
                Arc::new(Int64Array::from_iter_values(rows.iter().map(|(id, _)| *id)));
            stream(
                &RecordBatch::try_from_iter([("id", ids), ("v", values)]).unwrap(),
                1 + seed as usize * 7,
            )
        };
        let options = Options {
            columns: vec![ColumnRule { abs_tol: "0.03".parse().ok(), ..ColumnRule::default() }],
            no_before: seed % 5 == 0,
            sample_rows: 3,
            tuning: Tuning {
                spill_after: *[0, 4000, usize::MAX].choose(&mut random).unwrap(),
                ..Tuning::default()
            },
            ..Options::keyed(["id"])
        };
        let (sink, diff) = (
            Keys::default(),
            Diff::new(table(&old, random.random()), table(&new, random.random()), options),
        );
        let summary = diff.runtime(on_threads(1 + seed as usize % 3)).stream(&sink).unwrap();
        let updates = expected.len() as u64;
        assert_eq!(summary.counts, counts(0, updates, 9, 591 - updates), "seed {seed}");
        let before = if seed % 5 == 0 { Vec::new() } else { expected.clone() };
        assert_eq!(
            sink.0.into_inner().unwrap(),
            [vec![], expected.clone(), (0..9).collect(), before, expected],
            "seed {seed}"
        );
        assert!(
            summary.sample.updates.iter().all(|row| row.changes.len() == 1)
                && summary.sample.updates.len() == 3
        );
    }
}

#[test]
fn a_table_equals_its_own_json_and_no_other() {
    let list =
        ListArray::from_iter_primitive::<Float32Type, _, _>([Some(vec![Some(0.1), None]), None]);
    let mut map = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    for _ in 0..2 {
        map.keys().extend([Some("z"), Some("a")]);
        map.values().extend([Some(1), None]);
        map.append(true).unwrap();
    }
    let members: Vec<(&str, ArrayRef)> = vec![
        ("list", Arc::new(list)),
        ("map", Arc::new(map.finish())),
        ("day", Arc::new(Date32Array::from(vec![0, 19_807]))),
    ];
    let table = numbered(StructArray::try_from(members).unwrap());
    let mut json = Vec::new();
    let all_inserted =
        Diff::new(stream(&table.slice(0, 0), 9), stream(&table, 9), Options::keyed(["id"]));
    all_inserted.feed(FeedFormat::Rows(RowFormat::JsonLines), &mut json).summarise().unwrap();
    let (json, folder) = (String::from_utf8(json).unwrap(), tempfile::tempdir().unwrap());
    assert!(
        json.contains(r#""v":{"list":[0.1,null],"map":{"z":1,"a":null},"day":"1970-01-01"}"#),
        "{json}"
    );
    let edits = [
        ("", "", 0),
        ("\"list\":null,", "", 0),
        ("0.1,null", "null,0.1", 1),
        ("\"z\":1", "\"z\":2", 1),
        ("-25", "-26", 1),
        ("\"list\"", "\"more\":1,\"list\"", 1),
    ];
    for (from, to, updates) in edits {
        let file = folder.path().join("t.jsonl");
        std::fs::write(&file, json.replacen(from, to, 1)).unwrap();
        let found = Diff::new(stream(&table, 9), Table::file(file), Options::keyed(["id"]))
            .summarise()
            .unwrap();
        assert_eq!(found.counts.updates, updates, "{from}");
    }
}
