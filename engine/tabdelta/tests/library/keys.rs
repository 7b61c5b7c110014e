//! Keys, and the choice of columns.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use tabdelta::internal::Tuning;
use tabdelta::{Diff, Duplicate, Error, Options, Place, Side, Summary, Table};

use crate::support::{counts, ids, save, stream};

fn table(columns: &[(&str, [i64; 3])]) -> RecordBatch {
    RecordBatch::try_from_iter(
        columns
            .iter()
            .map(|(name, values)| (name, Arc::new(Int64Array::from(values.to_vec())) as ArrayRef)),
    )
    .unwrap()
}

fn diff(old: &RecordBatch, new: &RecordBatch, options: Options) -> Result<Summary, Error> {
    Diff::new(stream(old, 100), stream(new, 100), options).summarise()
}

#[test]
fn a_duplicate_is_found_wherever_it_is_and_whatever_collides() {
    let folder = tempfile::tempdir().unwrap();
    // Wide enough that, without old versions, Parquet's keys are read first.
    let wide = |keys: RecordBatch| {
        let filler =
            || Arc::new(Int64Array::from_iter_values(0..keys.num_rows() as i64)) as ArrayRef;
        RecordBatch::try_from_iter([
            ("id", keys.column(0).clone()),
            ("a", filler()),
            ("b", filler()),
        ])
        .unwrap()
    };
    let [unique, repeating, later] =
        [ids(0..900), ids((0..900).chain([77])), ids(500..900)].map(wide);
    let cases = [
        (&repeating, &unique, Side::Old),
        (&unique, &repeating, Side::New),
        (&later, &repeating, Side::New),
        (&repeating, &later, Side::Old),
    ];
    for (old, new, side) in cases {
        for ((format, index_hash_mask), spill_after) in [
            ("stream", u64::MAX),
            ("stream", 0),
            ("parquet", u64::MAX),
            ("arrow", u64::MAX),
            ("csv", u64::MAX),
        ]
        .into_iter()
        .flat_map(|case| [(case, 0), (case, usize::MAX)])
        {
            let [old, new] = [("old", old), ("new", new)].map(|(name, rows)| match format {
                "stream" => stream(rows, 50),
                _ => Table::file(save(rows, &folder.path().join(format!("{name}.{format}")), 50)),
            });
            let options = Options {
                no_before: true,
                tuning: Tuning { index_hash_mask, spill_after, ..Tuning::default() },
                ..Options::keyed(["id"])
            };
            let Err(Error::DuplicateKeys { table, examples }) =
                Diff::new(old, new, options).summarise()
            else {
                panic!("{format}: missed in {side}")
            };
            let places = if format == "csv" {
                [Place::Line(79), Place::Line(902)]
            } else {
                [Place::Row(78), Place::Row(901)]
            };
            assert_eq!(
                (table.side, examples),
                (side, vec![Duplicate { key: "id=\"77\"".into(), places }])
            );
        }
    }
}

#[test]
fn keys_at_the_edge_of_packing_stay_distinct() {
    let edges =
        [0, 1, -1, (1 << 31) - 1, 1 << 31, -(1 << 31), -(1 << 31) - 1, 1 << 32, i64::MAX, i64::MIN]
            .map(Some);
    let edges: Vec<_> = edges.into_iter().chain([None]).collect();
    let column = |pick: &dyn Fn(usize) -> usize| {
        Arc::new(Int64Array::from_iter((0..121).map(|n| edges[pick(n)]))) as ArrayRef
    };
    let pairs =
        RecordBatch::try_from_iter([("a", column(&|n| n / 11)), ("b", column(&|n| n % 11))])
            .unwrap();
    let compare = |rows: &RecordBatch, key: &[&str]| {
        Diff::new(stream(rows, 2), stream(rows, 200), Options::keyed(key.to_vec()))
            .summarise()
            .unwrap()
            .counts
    };
    assert_eq!(compare(&pairs, &["a", "b"]), counts(0, 0, 0, 121));
    assert_eq!(compare(&pairs.slice(0, 11), &["b"]), counts(0, 0, 0, 11));
}

#[test]
fn a_key_repeated_throughout_is_listed_once() {
    let repeating = ids(std::iter::repeat_n(5, 20_000));
    for (old, spill_after) in
        [&repeating, &ids([5]), &ids([6])].into_iter().flat_map(|old| [(old, 0), (old, usize::MAX)])
    {
        let options = Options {
            tuning: Tuning { spill_after, ..Tuning::default() },
            ..Options::keyed(["id"])
        };
        let Err(Error::DuplicateKeys { examples, .. }) = diff(old, &repeating, options) else {
            panic!("missed")
        };
        assert_eq!(examples.len(), 1);
    }
}

#[test]
fn a_missing_key_gets_candidates() {
    let candidates = |rows: RecordBatch| match diff(&rows, &rows, Options::default()) {
        Err(Error::NoKey { candidates }) => candidates,
        other => panic!("{other:?}"),
    };
    assert_eq!(candidates(table(&[("qty", [1, 1, 2]), ("sku", [7, 8, 9])])), ["sku"]);
    assert_eq!(
        candidates(table(&[("order", [1, 1, 2]), ("same", [0; 3]), ("line", [1, 2, 1])])),
        ["order,line"]
    );
}

#[test]
fn ignored_columns_are_carried_and_excluded_ones_are_not() {
    let old = table(&[("id", [1, 2, 3]), ("seen", [0; 3]), ("secret", [0; 3]), ("qty", [5, 5, 5])]);
    let new =
        table(&[("secret", [1; 3]), ("ID", [1, 2, 3]), ("seen", [1; 3]), (" Qty", [5, 6, 5])]);
    let options = Options {
        ignore: vec!["SEEN".into()],
        exclude: vec!["secret".into()],
        ..Options::keyed(["id"])
    };
    let changes = Diff::new(stream(&old, 9), stream(&new, 9), options).collect().unwrap();
    assert_eq!(changes.summary.counts, counts(0, 1, 0, 2));
    assert_eq!(
        changes.updates[0].columns(),
        new.project(&[1, 2, 3]).unwrap().slice(1, 1).columns()
    );
    assert_eq!(changes.before[0].columns(), old.project(&[0, 1, 3]).unwrap().slice(1, 1).columns());
}

#[test]
fn a_column_on_one_side_is_a_difference_unless_it_is_ignored() {
    let (old, new) = (table(&[("id", [1, 2, 3])]), table(&[("id", [1, 2, 3]), ("extra", [0; 3])]));
    let summary = diff(&old, &new, Options::keyed(["id"])).unwrap();
    assert_eq!(
        (summary.is_same(), summary.counts, summary.schema.only_in_new),
        (false, counts(0, 0, 0, 3), vec!["extra".into()])
    );
    assert!(
        diff(&old, &new, Options { ignore: vec!["extra".into()], ..Options::keyed(["id"]) })
            .unwrap()
            .is_same()
    );
}

#[test]
fn options_that_cannot_be_meant_are_refused() {
    let (old, new) =
        (table(&[("order_id", [1, 2, 3])]), table(&[("order_id", [1, 2, 3]), ("extra", [0; 3])]));
    let refusal = |options| diff(&old, &new, options).unwrap_err();
    let keyed = || Options::keyed(["order_id"]);
    assert!(
        matches!(refusal(Options::keyed(["orderid"])), Error::UnknownColumn { suggestion: Some(name), .. } if name == "order_id")
    );
    assert!(
        matches!(refusal(Options::keyed(["extra"])), Error::UnknownColumn { place, .. } if place.starts_with("OLD"))
    );
    assert!(matches!(
        refusal(Options { exclude: vec!["extr".into()], ..keyed() }),
        Error::UnknownColumn { option: "--exclude", .. }
    ));
    for options in [
        Options { ignore: vec!["order_id".into()], ..keyed() },
        Options { no_key: true, ..keyed() },
        Options { timezone: Some("Mars/Olympus".into()), ..keyed() },
        Options { no_key: true, exclude: vec!["order_id".into()], ..Options::default() },
    ] {
        assert!(matches!(refusal(options), Error::InvalidOptions(_)));
    }
}
