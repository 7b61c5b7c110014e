//! The edges of the rules of comparison.

use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::*;
use arrow_buffer::{IntervalDayTime, IntervalMonthDayNano, i256};
use arrow_schema::{DataType, Field, UnionFields};
use half::f16;
use tabdelta::{ColumnRule, Diff, Error, Kind, Options, Place, Side, Table};

use crate::support::{numbered, save, stream};

const SAME: bool = true;
const DIFFERENT: bool = false;

fn try_compare(
    old: &RecordBatch,
    new: &RecordBatch,
    zone: Option<&str>,
) -> Result<Vec<bool>, Error> {
    let options = Options { timezone: zone.map(Into::into), ..Options::keyed(["id"]) };
    let changes = Diff::new(stream(old, 2), stream(new, 3), options).collect()?;
    let updated: Vec<i64> = changes
        .updates
        .iter()
        .flat_map(|batch| cast::downcast_array::<Int64Array>(&batch["id"]).values().to_vec())
        .collect();
    Ok((0..old.num_rows() as i64).map(|id| !updated.contains(&id)).collect())
}

/// Whether each pair of values is the same, which must not depend on the direction.
#[track_caller]
fn compare_in(zone: Option<&str>, a: impl Array + 'static, b: impl Array + 'static) -> Vec<bool> {
    let (a, b) = (numbered(a), numbered(b));
    let forwards = try_compare(&a, &b, zone).unwrap();
    assert_eq!(forwards, try_compare(&b, &a, zone).unwrap());
    forwards
}

#[track_caller]
fn compare(a: impl Array + 'static, b: impl Array + 'static) -> Vec<bool> {
    compare_in(None, a, b)
}

fn refusal(old: impl Array + 'static, new: impl Array + 'static) -> Error {
    try_compare(&numbered(old), &numbered(new), None).unwrap_err()
}

fn text<const N: usize>(values: [&str; N]) -> StringArray {
    StringArray::from_iter_values(values)
}

fn decimals<const N: usize>(units: [i128; N], scale: i8) -> Decimal128Array {
    Decimal128Array::from_iter_values(units).with_precision_and_scale(38, scale).unwrap()
}

#[test]
fn numbers_are_never_rounded_or_wrapped() {
    assert_eq!(
        compare(
            Int64Array::from(vec![-1, i64::MAX, 0]),
            UInt64Array::from(vec![u64::MAX, i64::MAX as u64, 1 << 63])
        ),
        [DIFFERENT, SAME, DIFFERENT]
    );
    let (integers, floats) = (
        vec![(1 << 53) + 1, 1 << 53, i64::MAX, 0, 0],
        vec![2f64.powi(53), 2f64.powi(53), 2f64.powi(63), -0.0, f64::NAN],
    );
    assert_eq!(
        compare(Int64Array::from(integers), Float64Array::from(floats)),
        [DIFFERENT, SAME, DIFFERENT, SAME, DIFFERENT]
    );
    assert_eq!(
        compare(decimals([12, 12], -2), Int32Array::from(vec![1200, 1201])),
        [SAME, DIFFERENT]
    );

    // On a common scale of 40, these pass 128 bits.
    let huge = i256::from_i128(10).wrapping_pow(70);
    let wide = Decimal256Array::from(vec![huge, huge + i256::ONE, -huge])
        .with_precision_and_scale(76, 40)
        .unwrap();
    assert_eq!(compare(decimals([10i128.pow(30); 3], 0), wide), [SAME, DIFFERENT, DIFFERENT]);
}

#[test]
fn floats_are_exact_and_meet_decimals_as_their_shortest_spelling() {
    assert_eq!(
        compare(
            Float32Array::from(vec![0.1, 0.5, -0.0, f32::NAN]),
            Float64Array::from(vec![0.1, 0.5, 0.0, -f64::NAN])
        ),
        [DIFFERENT, SAME, SAME, SAME]
    );
    assert_eq!(
        compare(
            Float64Array::from(vec![0.1, 0.1 + 0.2, f64::INFINITY, 0.125]),
            decimals([10, 30, 0, 12], 2)
        ),
        [SAME, DIFFERENT, DIFFERENT, DIFFERENT]
    );
    assert_eq!(compare(Float32Array::from(vec![0.1]), decimals([1], 1)), [SAME]);
    assert_eq!(compare(Float16Array::from(vec![f16::from_f32(0.1)]), decimals([1], 1)), [SAME]);
}

#[test]
fn text_is_read_as_the_other_side_and_never_rounded() {
    let spellings = text([
        "1.5",
        "+01.500",
        " 15e-1 ",
        "1.501",
        "1.5000000000000000000000000000000000000000001",
        "1e400",
        "-0",
    ]);
    assert_eq!(
        compare(spellings, decimals([150, 150, 150, 150, 150, 150, 0], 2)),
        [SAME, SAME, SAME, DIFFERENT, DIFFERENT, DIFFERENT, SAME]
    );
    assert_eq!(
        compare(
            text(["0.1", "nan", "-Infinity", "1e99"]),
            Float32Array::from(vec![0.1, f32::NAN, f32::NEG_INFINITY, f32::INFINITY])
        ),
        [SAME, SAME, SAME, DIFFERENT]
    );
    assert_eq!(
        compare(text(["TRUE", "f", "1"]), BooleanArray::from(vec![true, false, false])),
        [SAME, SAME, DIFFERENT]
    );
    assert_eq!(
        compare(
            text(["1970-01-02", "1970/1/2 00:00", "1970-01-02T00:00:00.0000000001"]),
            Date32Array::from(vec![1; 3])
        ),
        [SAME, SAME, DIFFERENT]
    );
    assert_eq!(
        compare(
            text(["0:00:01.5", "00:00:01.5001", "24:00"]),
            Time32MillisecondArray::from(vec![1500, 1500, 0])
        ),
        [SAME, DIFFERENT, DIFFERENT]
    );
    let offsets = text([
        "1970-01-01T00:00:00Z",
        "1970-01-01 05:30:00+05:30",
        "1969-12-31 21:00:00-03",
        "1970-01-01 00:00:00 +0100",
    ]);
    assert_eq!(
        compare(offsets, TimestampSecondArray::from(vec![0; 4]).with_timezone_utc()),
        [SAME, SAME, SAME, DIFFERENT]
    );
    assert_eq!(compare(text(["007", "a"]), text(["7", "a"])), [DIFFERENT, SAME]);
}

#[test]
fn text_meets_a_uuid_by_value() {
    let bytes = numbered(FixedSizeBinaryArray::try_from_iter([[0xAB; 16]; 2].into_iter()).unwrap());
    let uuid =
        bytes.schema_ref().field(1).clone().with_metadata([("ARROW:extension:name", "arrow.uuid")]);
    let schema = arrow_schema::Schema::new(vec![bytes.schema_ref().field(0).clone(), uuid]);
    let uuids = RecordBatch::try_new(schema.into(), bytes.columns().to_vec()).unwrap();
    let spelled = numbered(text([
        "ABABABAB-abab-abab-abab-abababababab",
        "abababab-abab-abab-abab-abababababac",
    ]));
    assert_eq!(try_compare(&uuids, &spelled, None).unwrap(), [SAME, DIFFERENT]);
}

#[test]
fn text_that_is_no_value_is_named_with_its_place() {
    for bad in ["two", "1,5", "", "1e", "--inf"] {
        let Error::BadValue { table, place, column, value, .. } =
            refusal(Int8Array::from(vec![1; 5]), text(["1", "1", "1", "1", bad]))
        else {
            panic!("{bad:?} was not refused as a value");
        };
        assert_eq!((table.side, place, &*column, &*value), (Side::New, Place::Row(5), "v", bad));
    }
    for bad in ["01/02/2024", "2023-02-29", "2024-01-01T00:00:00Z", "2024-01-01 25:00"] {
        assert!(
            matches!(refusal(text([bad]), Date32Array::from(vec![0])), Error::BadValue { .. }),
            "{bad}"
        );
    }
}

#[test]
fn wall_clock_times_meet_instants_only_in_a_given_zone() {
    // Oslo's clocks showed 02:30 twice on 27 October 2024, and never on 31 March.
    let (twice, never) = (1_729_996_200, 1_711_852_200);
    let local = || TimestampSecondArray::from(vec![3600, twice, twice, never]);
    let instants = || {
        TimestampSecondArray::from(vec![0, twice - 7200, twice - 3600, never - 3600])
            .with_timezone_utc()
    };
    assert!(matches!(
        refusal(local(), instants()),
        Error::NeedsTimezone { instants: Side::New, .. }
    ));
    assert!(
        refusal(text(["2024-01-01 12:00"]), instants().slice(0, 1))
            .to_string()
            .contains("--timezone")
    );
    assert_eq!(
        compare_in(Some("Europe/Oslo"), local(), instants()),
        [SAME, SAME, DIFFERENT, DIFFERENT]
    );
    assert_eq!(
        compare_in(Some("+01:00"), text(["1970-01-01 01:00"]), instants().slice(0, 1)),
        [SAME]
    );
}

#[test]
fn times_far_apart_in_unit_do_not_overflow() {
    // 2^55 seconds is a whole multiple of 2^64 nanoseconds.
    assert_eq!(
        compare(
            TimestampSecondArray::from(vec![1 << 55, 1]),
            TimestampNanosecondArray::from(vec![0, 1_000_000_000])
        ),
        [DIFFERENT, SAME]
    );
}

#[test]
fn intervals_keep_months_days_and_time_apart() {
    let spans = IntervalMonthDayNanoArray::from(vec![
        IntervalMonthDayNano::new(0, 30, 1_000_000),
        IntervalMonthDayNano::new(1, 0, 0),
    ]);
    assert_eq!(
        compare(
            spans.clone(),
            IntervalDayTimeArray::from(vec![
                IntervalDayTime::new(30, 1),
                IntervalDayTime::new(30, 0)
            ])
        ),
        [SAME, DIFFERENT]
    );
    assert_eq!(compare(spans, IntervalYearMonthArray::from(vec![1, 1])), [DIFFERENT, SAME]);
}

#[test]
fn null_equals_only_null_unless_a_side_is_csv() {
    assert_eq!(
        compare(NullArray::new(2), StringArray::from(vec![None, Some("")])),
        [SAME, DIFFERENT]
    );
    assert_eq!(compare(NullArray::new(1), Decimal128Array::from(vec![i128::MIN])), [DIFFERENT]);
    let lists =
        ListArray::from_iter_primitive::<Int8Type, _, _>([None, Some(vec![]), Some(vec![None])]);
    assert_eq!(compare(NullArray::new(3), lists), [SAME, DIFFERENT, DIFFERENT]);

    let folder = tempfile::tempdir().unwrap();
    let csv =
        save(&numbered(StringArray::from(vec![None, Some("")])), &folder.path().join("t.csv"), 9);
    for layout in [DataType::Utf8, DataType::Utf8View] {
        let swapped =
            numbered(arrow_cast::cast(&StringArray::from(vec![Some(""), None]), &layout).unwrap());
        assert!(
            Diff::new(Table::file(&csv), stream(&swapped, 9), Options::keyed(["id"]))
                .summarise()
                .unwrap()
                .is_same()
        );
    }
}

#[test]
fn a_member_that_one_struct_lacks_is_null_there() {
    let member =
        |name, values: Vec<Option<i32>>| (name, Arc::new(Int32Array::from(values)) as ArrayRef);
    let narrow = StructArray::try_from(vec![member("a", vec![Some(1); 2])]).unwrap();
    let wide = StructArray::try_from(vec![
        member("b", vec![None, Some(0)]),
        member("A", vec![Some(1); 2]),
    ])
    .unwrap();
    assert_eq!(compare(narrow, wide), [SAME, DIFFERENT]);
}

#[test]
fn fixed_size_layouts_equal_variable_ones() {
    let lists = |last| [Some(vec![Some(1), Some(2)]), None, Some(vec![Some(3), last])];
    let fixed = FixedSizeListArray::from_iter_primitive::<Int8Type, _, _>(lists(None), 2);
    assert_eq!(
        compare(fixed, LargeListArray::from_iter_primitive::<Int8Type, _, _>(lists(Some(0)))),
        [SAME, SAME, DIFFERENT]
    );
    assert_eq!(
        compare(
            FixedSizeBinaryArray::try_from_iter([b"ab", b"a\0"].into_iter()).unwrap(),
            BinaryArray::from_vec(vec![b"ab", b"a"])
        ),
        [SAME, DIFFERENT]
    );
}

#[test]
fn unions_match_by_variant_name_and_value() {
    let variants = |ids: [i8; 2], names: [&str; 2]| {
        UnionFields::try_new(ids, names.map(|name| Field::new(name, DataType::Int32, true)))
            .unwrap()
    };
    let child = |values: Vec<i32>| Arc::new(Int32Array::from(values)) as ArrayRef;
    let sparse = UnionArray::try_new(
        variants([0, 1], ["x", "y"]),
        vec![0, 1, 0, 1].into(),
        None,
        vec![child(vec![5, 0, 5, 0]), child(vec![0, 6, 0, 6])],
    );
    let dense = UnionArray::try_new(
        variants([3, 7], ["y", "x"]),
        vec![7, 3, 3, 3].into(),
        Some(vec![0, 0, 1, 2].into()),
        vec![child(vec![6, 5, 7]), child(vec![5])],
    );
    assert_eq!(compare(sparse.unwrap(), dense.unwrap()), [SAME, SAME, DIFFERENT, DIFFERENT]);
}

#[test]
fn types_without_a_common_meaning_are_both_named() {
    let lists = ListArray::from_iter_primitive::<Int8Type, _, _>([Some(vec![Some(1)])]);
    let Error::Incomparable { column, old, new } = refusal(lists, Int8Array::from(vec![1])) else {
        panic!("a list met a number")
    };
    assert_eq!([column, old, new], ["v", "List(Int8)", "Int8"]);
}

#[test]
fn text_is_a_float_only_if_it_is_a_correct_printing_of_it() {
    let printings = [
        "1234567.9",
        "1234567.875",
        "1234567.88",
        "1234567.87",
        "1.2345679e6",
        "1234567.93",
        "1234567.8751",
    ];
    assert_eq!(
        compare(text(printings), Float32Array::from(vec![1_234_567.9; 7])),
        [SAME, SAME, SAME, SAME, SAME, DIFFERENT, DIFFERENT]
    );
    assert_eq!(
        compare(
            text([
                "0.1",
                "0.100000001",
                "0.10000000149011612",
                "0.10000000000",
                "16777217",
                "1e-60"
            ]),
            Float32Array::from(vec![0.1, 0.1, 0.1, 0.1, 16_777_216.0, 0.0])
        ),
        [SAME, SAME, SAME, SAME, DIFFERENT, DIFFERENT]
    );
    assert_eq!(
        compare(
            text([
                "0.10000000000000001",
                "0.1000000000000000055511151231257827",
                "0.10000000000000000999",
                "9007199254740993",
                "5e-324"
            ]),
            Float64Array::from(vec![0.1, 0.1, 0.1, 2f64.powi(53), 5e-324])
        ),
        [SAME, SAME, DIFFERENT, DIFFERENT, SAME]
    );
    let (rounded, mut options) =
        (numbered(Float32Array::from(vec![1_234_567.9])), Options::keyed(["id"]));
    options.columns.push(ColumnRule {
        column: Some("v".into()),
        kind: Some(Kind::Float),
        ..ColumnRule::default()
    });
    let declared =
        Diff::new(stream(&numbered(text(["1234567.93"])), 1), stream(&rounded, 1), options);
    assert!(declared.summarise().unwrap().is_same());
}
