//! Random values whose equality is plain `==`, and the many Arrow arrays that can hold them.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::*;
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, Fields, TimeUnit};
use rand::prelude::*;

#[derive(Clone, Debug)]
pub enum Kind {
    Boolean,
    Integer,
    Decimal,
    Float,
    Text,
    Date,
    Instant,
    Time,
    Binary,
    Duration,
    List(Box<Kind>),
    Map(Box<Kind>),
    Struct(Vec<Kind>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Null,
    /// Each scalar kind turns a small number into a value of its own.
    Scalar(u8),
    List(Vec<Value>),
    Map(BTreeMap<u8, Value>),
    Struct(Vec<Value>),
}

const TEXTS: [&str; 8] =
    ["a", "A", "a ", "0", "twelve bytes", "thirteen byte", "thirteen bytf", "é,\"\n"];
const FLOATS: [f64; 8] = [0.0, 1.0, -1.0, 0.5, 1.5, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];

impl Kind {
    /// With `for_csv`, only kinds that text can spell.
    pub fn random(random: &mut StdRng, depth: usize, for_csv: bool) -> Kind {
        use Kind::*;
        let choices = if for_csv {
            8
        } else if depth == 0 {
            10
        } else {
            16
        };
        match random.random_range(0..choices) {
            scalar @ ..10 => {
                [Boolean, Integer, Decimal, Float, Text, Date, Instant, Time, Binary, Duration]
                    [scalar]
                    .clone()
            }
            10 | 11 => List(Kind::random(random, depth - 1, false).into()),
            12 | 13 => Map(Kind::random(random, depth - 1, false).into()),
            _ => Struct(
                (0..random.random_range(1..4))
                    .map(|_| Kind::random(random, depth - 1, false))
                    .collect(),
            ),
        }
    }

    pub fn value(&self, random: &mut StdRng) -> Value {
        let length = random.random_range(0..3);
        match self {
            _ if random.random_bool(0.15) => Value::Null,
            Kind::Boolean => Value::Scalar(random.random_range(0..2)),
            Kind::List(item) => Value::List((0..length).map(|_| item.value(random)).collect()),
            Kind::Map(item) => Value::Map(
                (0..length).map(|_| (random.random_range(0..4), item.value(random))).collect(),
            ),
            Kind::Struct(members) => {
                Value::Struct(members.iter().map(|member| member.value(random)).collect())
            }
            _ => Value::Scalar(random.random_range(0..8)),
        }
    }

    /// The values in a layout picked at random.
    pub fn array(&self, values: &[&Value], random: &mut StdRng) -> ArrayRef {
        use {DataType::*, TimeUnit::*};
        let scalars = || {
            values.iter().map(|value| if let Value::Scalar(n) = value { Some(*n) } else { None })
        };
        let scaled = |factor: i32| scalars().map(move |n| n.map(|n| (i32::from(n) - 3) * factor));
        let texts = || StringArray::from_iter(scalars().map(|n| n.map(|n| TEXTS[usize::from(n)])));
        let zoned = |unit, zone: &str| Timestamp(unit, Some(zone.into()));
        let dictionary = |values| Dictionary(Box::new(Int16), Box::new(values));
        let (base, layouts): (ArrayRef, Vec<DataType>) = match self {
            Kind::Boolean => (
                Arc::new(BooleanArray::from_iter(scalars().map(|n| n.map(|n| n == 1)))),
                vec![Boolean],
            ),
            Kind::Integer => {
                let runs = RunEndEncoded(
                    Field::new("run_ends", Int32, false).into(),
                    Field::new("values", Int32, true).into(),
                );
                (
                    Arc::new(Int32Array::from_iter(scaled(1))),
                    vec![
                        Int8,
                        Int16,
                        Int32,
                        Int64,
                        Decimal128(9, 2),
                        Float64,
                        dictionary(Int64),
                        runs,
                    ],
                )
            }
            Kind::Decimal => (
                Arc::new(
                    Decimal32Array::from_iter(scaled(110)).with_precision_and_scale(5, 2).unwrap(),
                ),
                vec![
                    Decimal32(5, 2),
                    Decimal64(12, 1),
                    Decimal128(15, 3),
                    Decimal128(38, 30),
                    Decimal256(76, 60),
                ],
            ),
            Kind::Float => {
                let mut float = |n: u8| {
                    if matches!(n, 0 | 5) && random.random() {
                        -FLOATS[usize::from(n)]
                    } else {
                        FLOATS[usize::from(n)]
                    }
                };
                (
                    Arc::new(Float64Array::from_iter(scalars().map(|n| n.map(&mut float)))),
                    vec![Float16, Float32, Float64],
                )
            }
            Kind::Text => (Arc::new(texts()), vec![Utf8, LargeUtf8, Utf8View, dictionary(Utf8)]),
            Kind::Binary => (Arc::new(texts()), vec![Binary, LargeBinary, BinaryView]),
            Kind::Date => (
                Arc::new(Date32Array::from_iter(scaled(400))),
                vec![Date32, Date64, Timestamp(Second, None), Timestamp(Nanosecond, None)],
            ),
            Kind::Instant => (
                Arc::new(
                    TimestampSecondArray::from_iter(scaled(1_000_001).map(|n| n.map(i64::from)))
                        .with_timezone("UTC"),
                ),
                vec![
                    zoned(Second, "UTC"),
                    zoned(Millisecond, "Asia/Tokyo"),
                    zoned(Microsecond, "-03:30"),
                    zoned(Nanosecond, "UTC"),
                ],
            ),
            Kind::Time => (
                Arc::new(Time32SecondArray::from_iter(scaled(3601).map(|n| n.map(|n| n + 40_000)))),
                vec![Time32(Second), Time32(Millisecond), Time64(Microsecond), Time64(Nanosecond)],
            ),
            Kind::Duration => (
                Arc::new(DurationSecondArray::from_iter(scaled(61).map(|n| n.map(i64::from)))),
                [Second, Millisecond, Microsecond, Nanosecond].map(Duration).into(),
            ),
            nested => return nested.nested_array(values, random),
        };
        cast_with_options(
            &base,
            layouts.choose(random).unwrap(),
            &CastOptions { safe: false, ..Default::default() },
        )
        .unwrap()
    }

    fn nested_array(&self, values: &[&Value], random: &mut StdRng) -> ArrayRef {
        let nulls = Some(NullBuffer::from_iter(values.iter().map(|value| **value != Value::Null)));
        let field = |name: &str, array: &ArrayRef| {
            Arc::new(Field::new(name, array.data_type().clone(), true))
        };
        match self {
            Kind::List(item) => {
                let lists: Vec<&[Value]> = values
                    .iter()
                    .map(|value| if let Value::List(items) = value { &items[..] } else { &[] })
                    .collect();
                let items =
                    item.array(&lists.iter().copied().flatten().collect::<Vec<_>>(), random);
                let item = field("item", &items);
                let offsets = OffsetBuffer::from_lengths(lists.iter().map(|list| list.len()));
                let layout = [
                    DataType::List,
                    DataType::LargeList,
                    DataType::ListView,
                    DataType::LargeListView,
                ]
                .choose(random)
                .unwrap();
                arrow_cast::cast(
                    &ListArray::new(item.clone(), offsets, items, nulls),
                    &layout(item),
                )
                .unwrap()
            }
            Kind::Map(item) => {
                let mut maps: Vec<Vec<_>> =
                    values
                        .iter()
                        .map(|value| {
                            if let Value::Map(map) = value { map.iter().collect() } else { vec![] }
                        })
                        .collect();
                maps.iter_mut().for_each(|entries| entries.shuffle(random));
                let keys = Arc::new(StringArray::from_iter_values(
                    maps.iter().flatten().map(|(key, _)| TEXTS[usize::from(**key)]),
                ));
                let items = item.array(
                    &maps.iter().flatten().map(|(_, value)| *value).collect::<Vec<_>>(),
                    random,
                );
                let fields = Fields::from(vec![
                    Arc::new(Field::new("key", DataType::Utf8, false)),
                    field("value", &items),
                ]);
                let entry = Field::new_struct("entries", fields.clone(), false).into();
                let offsets = OffsetBuffer::from_lengths(maps.iter().map(Vec::len));
                Arc::new(MapArray::new(
                    entry,
                    offsets,
                    StructArray::new(fields, vec![keys, items], None),
                    nulls,
                    false,
                ))
            }
            Kind::Struct(members) => {
                let mut columns = Vec::new();
                for (at, member) in members.iter().enumerate() {
                    // What lies under a NULL must not matter.
                    let hidden = member.value(random);
                    let column: Vec<_> = values
                        .iter()
                        .map(
                            |value| if let Value::Struct(row) = value { &row[at] } else { &hidden },
                        )
                        .collect();
                    let column = member.array(&column, random);
                    columns.push((field(&format!("m{at}"), &column), column));
                }
                columns.shuffle(random);
                let (fields, arrays): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
                Arc::new(StructArray::new(fields.into(), arrays, nulls))
            }
            scalar => unreachable!("{scalar:?} is not nested"),
        }
    }
}
