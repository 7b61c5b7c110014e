//! Values of different types and spellings, through a plan to their fingerprints.

use std::sync::Arc;

use arrow_array::builder::{Int32Builder, MapBuilder, StringBuilder};
use arrow_array::types::*;
use arrow_array::*;
use arrow_buffer::{IntervalMonthDayNano, NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};

use crate::fingerprint::RowHasher;
use crate::*;

use super::Plan;

/// A key, and one column of values.
#[derive(Clone)]
struct Column {
    field: Field,
    values: ArrayRef,
    digest: Option<DigestInfo>,
}

impl Column {
    fn marked(self, mark: impl Fn(Field) -> Field) -> Column {
        Column { field: mark(self.field), ..self }
    }

    fn batch(&self) -> RecordBatch {
        let keys = Int64Array::from_iter_values(0..self.values.len() as i64);
        RecordBatch::try_new(self.schema(), vec![Arc::new(keys), self.values.clone()]).unwrap()
    }

    /// Lists of these values, with these lengths.
    fn in_lists(self, lengths: &[usize]) -> Column {
        let offsets = OffsetBuffer::from_lengths(lengths.iter().copied());
        column(ListArray::new(self.field.into(), offsets, self.values, None))
    }
}

impl Source for Column {
    fn name(&self) -> &str {
        "table"
    }

    fn schema(&self) -> SchemaRef {
        Schema::new(vec![Field::new("id", DataType::Int64, false), self.field.clone()]).into()
    }

    fn splits(&self, columns: &[usize]) -> Result<Splits<'_>, ReadError> {
        let rows = (0..self.values.len()).map(|row| Ok(self.batch().slice(row, 1)));
        Ok(StreamSource::split_batches(rows, self.schema(), columns))
    }

    fn is_repeatable(&self) -> bool {
        true
    }

    fn confirm_intact(&self) -> Result<(), ReadError> {
        Ok(())
    }

    fn digest(&self) -> Option<&DigestInfo> {
        self.digest.as_ref()
    }
}

fn column(values: impl Array + 'static) -> Column {
    let field = Field::new("v", values.data_type().clone(), true);
    Column { field, values: Arc::new(values), digest: None }
}

fn text(values: &[&str]) -> Column {
    column(StringArray::from(values.to_vec()))
}

fn tagged(tag: Tag, values: &[&str]) -> Column {
    text(values).marked(|field| tag.on(field))
}

fn of_type(data_type: DataType) -> Field {
    Field::new("", data_type, true)
}

fn fingerprints(plan: &Plan, side: Side, column: &Column) -> Result<Vec<u64>, String> {
    let mut hashes = Hashes::default();
    let hashed = RowHasher::new(plan, side).hash(&column.batch(), &mut hashes);
    hashed
        .map(|()| hashes.fingerprints)
        .map_err(|bad| format!("row {} is not {}", bad.row, bad.expected))
}

/// A `=` or a `x` for each row.
fn marks(old: &[u64], new: &[u64]) -> String {
    assert_eq!(old.len(), new.len());
    old.iter().zip(new).map(|(old, new)| if old == new { '=' } else { 'x' }).collect()
}

/// The marks or the error, which must not depend on the direction.
#[track_caller]
fn compare_under(options: &Options, a: &Column, b: &Column) -> String {
    let [forwards, backwards] = [[a, b], [b, a]].map(|[old, new]| {
        let plan = Plan::new([old, new], options).map_err(|error| error.to_string())?;
        Ok(marks(&fingerprints(&plan, Side::Old, old)?, &fingerprints(&plan, Side::New, new)?))
    });
    assert_eq!(forwards.as_ref().ok(), backwards.as_ref().ok());
    forwards.unwrap_or_else(|error: String| error)
}

#[track_caller]
fn compare(a: &Column, b: &Column) -> String {
    compare_under(&Options::keyed(["id"]), a, b)
}

/// Tagged text against other text, both with and without that tag.
#[track_caller]
fn check(tag: Tag, item: Field, cases: &[(&str, char, &str)]) {
    let mark = |field| with_items(tag.on(field), &item);
    for &(a, expected, b) in cases {
        for other in [text(&[b]), text(&[b]).marked(mark)] {
            assert_eq!(compare(&text(&[a]).marked(mark), &other), expected.to_string(), "{a} {b}");
        }
    }
}

fn against_digest(old: &Column, new: &Column) -> String {
    let options = Options::keyed(["id"]);
    let own = Plan::new([old, old], &options).unwrap();
    let digest = DigestInfo { seed: own.seed, rules: own.rules.clone(), source_file: None };
    match Plan::new([&Column { digest: Some(digest), ..old.clone() }, new], &options) {
        Ok(plan) => marks(
            &fingerprints(&own, Side::New, old).unwrap(),
            &fingerprints(&plan, Side::New, new).unwrap(),
        ),
        Err(error) => error.to_string(),
    }
}

fn intervals(parts: &[(i32, i32, i64)]) -> Column {
    let values =
        parts.iter().map(|&(months, days, time)| IntervalMonthDayNano::new(months, days, time));
    column(IntervalMonthDayNanoArray::from_iter_values(values))
}

fn packed(parts: [i32; 3]) -> Column {
    let bytes = [parts.map(i32::to_le_bytes).concat()];
    column(FixedSizeBinaryArray::try_from_iter(bytes.iter()).unwrap())
        .marked(|field| field.with_metadata([("ARROW:extension:name", PACKED_INTERVAL)]))
}

fn integers(values: &[i32]) -> Column {
    column(Int32Array::from(values.to_vec()))
}

#[test]
fn intervals_are_compared_part_by_part() {
    let cases = [
        ("01:30:00", '=', "90 minutes"),
        ("1 day", 'x', "24:00"),
        ("1 mon", 'x', "30 days"),
        ("infinity", 'x', "-infinity"),
    ];
    check(Tag::Interval, of_type(DataType::Utf8), &cases);
    let server = tagged(Tag::Interval, &["1 year 2 mons -3 days +00:00:01.5"]);
    assert_eq!(compare(&server, &intervals(&[(14, -3, 1_500_000_000)])), "=");
    assert_eq!(compare(&server, &packed([14, -3, 1500])), "=");
    assert_eq!(compare(&server, &tagged(Tag::JsonValue, &[r#""P14M-3DT1.5S""#])), "=");
    assert_eq!(compare(&packed([1, 2, 0]), &text(&["1 mon 2 days"])), "=");
    assert!(compare(&server, &text(&["soon"])).starts_with("row 0 is not an interval"));
    assert_eq!(compare(&server, &text(&["soon"]).marked(loosely_typed)), "x");

    let durations = column(DurationSecondArray::from(vec![-5400, 86_400]));
    for other in [text, |values: &[&str]| tagged(Tag::Interval, values)] {
        assert_eq!(compare(&durations, &other(&["-1.5 hours", "1 day"])), "=x");
    }
}

#[test]
fn times_may_leave_the_day() {
    let times = column(Time64MicrosecondArray::from(vec![5_400_000_000, 52_200_000_000, 0]));
    let marked = times.clone().marked(may_leave_the_day);
    let export = text(&["25:30:00", "2:30 PM", "-838:59:59"]);
    assert_eq!(compare(&marked, &export), "x=x");
    assert!(compare(&times, &export).starts_with("row 0 is not a time of day"));
    let elapsed = tagged(Tag::Elapsed, &["25:30:00.000000", "14:30:00", "-838:59:59.000000"]);
    assert_eq!(compare(&elapsed, &export), "===");
    assert_eq!(compare(&elapsed, &times), "x=x");
    assert_eq!(compare(&elapsed, &tagged(Tag::Interval, &["25.5 h", "14:30", "1 day"])), "==x");
    assert_eq!(compare(&times, &column(DurationSecondArray::from(vec![5400, 0, 0]))), "=x=");
    let read = |tag| read_times(&elapsed.values, &elapsed.field, tag, None).unwrap()[0];
    assert_eq!([read(Tag::TimeOfDay), read(Tag::Elapsed)], [None, Some(91_800_000_000_000)]);

    let cases = [("04:05:06+02", '=', "04:05:06.000+02:00"), ("04:05:06+02", 'x', "03:05:06+01")];
    check(Tag::ZonedTime, of_type(DataType::Utf8), &cases);
}

#[test]
fn arrays_are_compared_by_their_items() {
    let numbers = [
        ("{1.0,NULL}", '=', "{ 1, null }"),
        ("{{1,2},{3,4}}", '=', "[[1,2],[3,4.0]]"),
        ("{{1,2},{3,4}}", 'x', "{1,2,3,4}"),
        ("{{1,2},{3,4}}", 'x', "{{1},{2},{3},{4}}"),
        ("[0:1]={1,2}", 'x', "{1,2}"),
        ("[0:1]={1,2}", '=', "[0:1]={1.0,2}"),
        ("[1:2]={1,2}", '=', "{1,2}"),
        ("{}", '=', "[]"),
        ("{}", 'x', "{NULL}"),
    ];
    check(Tag::Array, Tag::Number.on(of_type(DataType::Utf8)), &numbers);
    check(Tag::Array, of_type(DataType::Utf8), &[(r#"{"a"}"#, '=', "{a}"), ("{1.0}", 'x', "{1}")]);
    check(Tag::Array, of_type(DataType::Boolean), &[("{t,f}", '=', "[true,false]")]);
    check(Tag::Array, of_type(DataType::Float32), &[("{0.1,NaN}", '=', "{0.100000001,nan}")]);
    check(Tag::Array, of_type(DataType::Binary), &[(r#"{"\\x0a"}"#, '=', r#"["\\x0A"]"#)]);
    check(
        Tag::Array,
        of_type(DataType::Date32),
        &[(r#"{"0044-03-15 BC"}"#, '=', "{0044-03-15 BC}")],
    );
    let uuid = Tag::Uuid.on(of_type(DataType::FixedSizeBinary(16)));
    let spelled =
        ("{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}", '=', "{A0EEBC999C0B4EF8BB6D6BB9BD380A11}");
    check(Tag::Array, uuid, &[spelled]);
    let range = with_items(Tag::Range.on(of_type(DataType::Utf8)), &of_type(DataType::Int32));
    check(Tag::Array, range, &[(r#"{"[1,6)"}"#, '=', r#"["[1,5]"]"#)]);

    let arrays = tagged(Tag::Array, &["{1,2}", "{{3},{4}}"])
        .marked(|field| with_items(field, &of_type(DataType::Int32)));
    let items = integers(&[1, 2, 3, 4]);
    assert_eq!(compare(&arrays, &items.clone().in_lists(&[2, 2])), "=x");
    assert_eq!(compare(&arrays, &items.in_lists(&[1; 4]).in_lists(&[2, 2])), "x=");
    assert_eq!(compare(&arrays, &tagged(Tag::Json, &["[1,2]", "[[3],[4]]"])), "==");
}

#[test]
fn lists_are_compared_with_text() {
    let lists = integers(&[1, 2, 3, 4]).in_lists(&[2, 1, 1, 0]);
    assert_eq!(compare(&lists, &text(&["{1,2}", " [3.0] ", "{{4}}", "{}"])), "==x=");
    for bad in ["{x}", r#"["x"]"#, "4", "{4"] {
        let texts = text(&["{1,2}", "{3}", bad, "[]"]);
        assert!(compare(&lists, &texts).starts_with("row 2 is not"), "{bad}");
        assert_eq!(compare(&lists, &texts.marked(loosely_typed)), "==x=");
    }
    let documents = tagged(Tag::Json, &[r#"{"a": 1}"#, "null"]).in_lists(&[2]);
    assert_eq!(compare(&documents, &text(&[r#"{"{\"a\":1.0}","null"}"#])), "=");
    let of_json_lines =
        tagged(Tag::Json, &[r#"[{"a":1},null]"#]).marked(|field| from_json(loosely_typed(field)));
    assert_eq!(compare(&documents, &of_json_lines), "=");
    let ancient = tagged(Tag::WallClock, &["0044-03-15 BC"]).in_lists(&[1]);
    assert_eq!(compare(&ancient, &ancient), "=");

    let texts = text(&["{1,2}", "{3}", "{4}", "{}"]);
    let converted =
        convert_exactly(&texts.values, &texts.field, &lists.field, false, &Options::default());
    assert_eq!(&converted.unwrap(), &lists.values);
}

#[test]
fn ranges_are_compared_in_normal_form() {
    let discrete = [
        ("[1,6)", '=', "[1,5]"),
        ("[1,6)", '=', "(0,6)"),
        ("[1,6)", 'x', "[1,6]"),
        ("empty", '=', "(1,2)"),
        ("(,)", '=', "[,]"),
        ("(,)", 'x', "empty"),
        ("(,1)", 'x', "[1,)"),
    ];
    check(Tag::Range, of_type(DataType::Int32), &discrete);
    let dates = [
        ("[2024-01-02,2024-02-01)", '=', "(2024-01-01,2024-01-31]"),
        ("[2024-01-02,infinity]", 'x', "[2024-01-02,infinity)"),
        ("[2024-01-02,infinity)", 'x', "[2024-01-02,)"),
    ];
    check(Tag::Range, of_type(DataType::Date32), &dates);
    let number = Tag::Number.on(of_type(DataType::Utf8));
    let dense = [
        ("[1.0,2)", '=', "[1,2.00)"),
        ("[1,6)", 'x', "[1,5]"),
        ("empty", '=', "(1,1]"),
        ("empty", 'x', "[1,1]"),
    ];
    check(Tag::Range, number.clone(), &dense);
    let instant = of_type(DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())));
    check(Tag::Range, instant, &[(r#"["2024-01-01 00:00:00+01",)"#, '=', "[2023-12-31T23:00Z,)")]);
    let many = [("{[1,7)}", '=', "{[5,7), [1,3], empty, (3,4]}"), ("{}", '=', "{empty}")];
    check(Tag::Multirange, of_type(DataType::Int64), &many);
    check(Tag::Multirange, number, &[("{[1,2),(2,3)}", 'x', "{[1,3)}")]);
}

#[test]
fn json_texts_equal_their_values() {
    let mut maps = MapBuilder::new(None, Int32Builder::new(), StringBuilder::new());
    maps.keys().append_slice(&[2, 1]);
    maps.values().extend([Some("\"é\n"), None]);
    maps.append(true).unwrap();
    let uuids = FixedSizeBinaryArray::try_from_iter([[0xab; 16]].iter()).unwrap();
    let nested = integers(&[1, 2]).in_lists(&[2]);
    let relaid = |data_type| Column {
        field: Field::new("v", Clone::clone(&data_type), true),
        values: arrow_cast::cast(&nested.values, &data_type).unwrap(),
        digest: None,
    };
    let item = Arc::new(of_type(DataType::Int32));
    let cases = [
        (column(Decimal128Array::from(vec![150]).with_precision_and_scale(9, 2).unwrap()), "1.50"),
        (column(Float32Array::from(vec![0.1])), "0.1"),
        (column(Float64Array::from(vec![f64::NAN])), r#""NaN""#),
        (column(BooleanArray::from(vec![true])), "true"),
        (column(NullArray::new(1)), "null"),
        (column(Date32Array::from(vec![1])), r#""1970-01-02""#),
        (
            column(TimestampSecondArray::from(vec![0]).with_timezone("Africa/Monrovia")),
            r#""1970-01-01T00:00:00Z""#,
        ),
        (column(Time32SecondArray::from(vec![86_400])), r#""24:00:00""#),
        (column(DurationMillisecondArray::from(vec![-1500])), r#""-0:00:01.500000""#),
        (packed([1, 2, 0]), r#""1 mons +2 days""#),
        (
            column(uuids).marked(|field| Tag::Uuid.on(field)),
            r#""abababab-abab-abab-abab-abababababab""#,
        ),
        (column(BinaryArray::from(vec![&[1u8, 0xff][..]])), r#""\\x01ff""#),
        (tagged(Tag::Json, &[r#"{"a": [1]}"#]), r#"{"a": [1]}"#),
        (tagged(Tag::Json, &["null"]), "null"),
        (tagged(Tag::Number, &["NaN"]), r#""NaN""#),
        (tagged(Tag::BitString, &["010"]), r#""010""#),
        (tagged(Tag::Array, &["{a}"]), r#""{a}""#),
        (column(DictionaryArray::<Int8Type>::from_iter(["7"])), r#""7""#),
        (column(RunArray::<Int32Type>::from_iter(["7"])), r#""7""#),
        (column(maps.finish()), r#"{"2":"\"é\n","1":null}"#),
        (relaid(DataType::ListView(item.clone())), "[1,2]"),
        (relaid(DataType::FixedSizeList(item, 2)), "[1,2]"),
    ];
    for (part, json) in cases {
        let structs =
            StructArray::new(vec![part.field.clone()].into(), vec![part.values.clone()], None);
        for (whole, json) in [
            (part.in_lists(&[1]), format!("[{json}]")),
            (column(structs), format!(r#"{{"v":{json}}}"#)),
        ] {
            assert_eq!(json_texts(&whole.values, &whole.field).unwrap().value(0), json);
            assert_eq!(compare(&whole, &text(&[&json])), "=", "{json}");
            assert_eq!(compare(&whole, &tagged(Tag::Json, &[&json])), "=", "{json}");
        }
    }

    let Column { field, values, .. } = integers(&[1, 2, 3]);
    let nulls = Some(NullBuffer::from(vec![true, false, true]));
    let lists =
        ListArray::new(field.into(), OffsetBuffer::from_lengths([1; 3]), values, nulls).slice(1, 2);
    let texts = json_texts(&lists, &of_type(lists.data_type().clone())).unwrap();
    assert_eq!(texts, StringArray::from(vec![None, Some("[3]")]));
}

#[test]
fn interval_texts_have_one_spelling() {
    let spelled = |column: Column| {
        interval_texts(&column.values, &column.field).map(|texts| texts.value(0).to_string())
    };
    assert_eq!(spelled(column(DurationSecondArray::from(vec![-91_800]))).unwrap(), "-25:30:00");
    assert_eq!(spelled(column(IntervalYearMonthArray::from(vec![14]))).unwrap(), "14 mons");
    let day_time = IntervalDayTimeArray::from(vec![IntervalDayTime::new(-1, 1000)]);
    assert_eq!(spelled(column(day_time)).unwrap(), "-1 days +0:00:01");
    assert_eq!(spelled(tagged(Tag::Interval, &["PT90M"])).unwrap(), "1:30:00");
    assert_eq!(spelled(text(&["soon"])).unwrap(), "soon");
    assert_eq!([spelled(integers(&[1])), spelled(tagged(Tag::Json, &["0"]))], [None, None]);
}

#[test]
fn verbatim_codes_equal_no_number() {
    let codes = text(&["02134", "+4930", "-007", "0800-CALL", "0", "0.5", "1.50"]).marked(verbatim);
    let numbers = column(Float64Array::from(vec![2134., 4930., -7., 800., 0., 0.5, 1.5]));
    assert_eq!(compare(&codes, &numbers), "xxxx===");
    let (codes, numbers) = (text(&["02134", "7"]).marked(verbatim), integers(&[2134, 7]));
    assert_eq!(compare(&codes, &numbers), "x=");
    let rule =
        ColumnRule { column: Some("v".into()), kind: Some(Kind::Integer), ..Default::default() };
    let declared = Options { columns: vec![rule], ..Options::keyed(["id"]) };
    assert_eq!(compare_under(&declared, &codes, &numbers), "==");

    let plan = Plan::new([&codes, &numbers], &Options::keyed(["v"])).unwrap();
    let [old, new] = [(Side::Old, &codes), (Side::New, &numbers)].map(|(side, column)| {
        let mut hashes = Hashes::default();
        RowHasher::new(&plan, side).hash(&column.batch(), &mut hashes).unwrap();
        hashes.keys
    });
    assert_eq!([old[0] == new[0], old[1] == new[1]], [false, true]);
}

#[test]
fn a_column_may_have_one_currency_sign() {
    let money = |cents: [i128; 2]| {
        column(Decimal128Array::from(cents.to_vec()).with_precision_and_scale(19, 2).unwrap())
    };
    let amounts = money([123_450, -700]);
    for export in [
        ["$1,234.50", "-$7.00"],
        ["$1,234.50", "($7.00)"],
        ["1,234.50", "-$7.00"],
        ["1.234,50 €", "-7,00\u{a0}€"],
        ["€ 1.234,50", "€ -7,00"],
    ] {
        assert_eq!(compare(&amounts, &text(&export)), "==", "{export:?}");
    }
    assert_eq!(compare(&money([150_000, -700]), &text(&["￥1,500", "￥-7"])), "==");
    for export in [["$1,234.50", "-£7.00"], ["$1,234.50", "7$00"]] {
        assert_eq!(compare(&amounts, &text(&export)), "row 1 is not a number");
    }

    let (amounts, doubtful) = (money([150_000, 700]), text(&["$1,500", "$7"]));
    assert!(compare(&amounts, &doubtful).contains("--decimal point"));
    let mut options = Options::keyed(["id"]);
    for reading in &mut options.reading {
        reading.decimal.push(Scoped { column: None, value: Spelling::DecimalPoint });
    }
    assert_eq!(compare_under(&options, &amounts, &doubtful), "==");
    assert_eq!(
        compare_under(&options, &amounts, &text(&["$1,500", "€7"])),
        "row 1 is not a number"
    );

    let euros = Spelling::Money { sign: '€', has_comma: true };
    assert_eq!(Spelling::of(&euros.on(of_type(DataType::Utf8))), Some(euros));
}

#[test]
fn new_tags_are_hashed_as_an_older_digest_was() {
    for (tag, value) in [
        (Tag::Interval, "1 day"),
        (Tag::Array, "{{1},{2}}"),
        (Tag::Range, "[1,2)"),
        (Tag::ZonedTime, "04:05:06+02"),
    ] {
        assert_eq!(against_digest(&text(&[value, ""]), &tagged(tag, &[value, value])), "=x");
        assert_eq!(against_digest(&tagged(tag, &[value]), &text(&[value])), "=");
    }
    let old = tagged(Tag::TimeOfDay, &["25:30:00", "00:00:01", "26:00:00"]);
    assert_eq!(
        against_digest(&old, &tagged(Tag::Elapsed, &["25:30:00", "0:00:01", "27:00:00"])),
        "==x"
    );
    let times = column(Time64MicrosecondArray::from(vec![0, 1_000_000]));
    assert_eq!(against_digest(&times, &times.clone().marked(may_leave_the_day)), "==");
    assert_eq!(against_digest(&times, &tagged(Tag::Elapsed, &["25:30:00", "00:00:01"])), "x=");

    let lists = integers(&[1, 2]).in_lists(&[1, 1]);
    let arrays = tagged(Tag::Array, &["{1}", "{{2}}"])
        .marked(|field| with_items(field, &of_type(DataType::Int32)));
    assert_eq!([against_digest(&lists, &arrays), against_digest(&arrays, &lists)], ["=x", "=x"]);
    assert!(against_digest(&text(&["{1}", "{2}"]), &lists).contains("was Utf8 and is now List"));
}
