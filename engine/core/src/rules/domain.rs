//! The one kind of value as which both sides of a column are compared.

use arrow_array::timezone::Tz;
use arrow_schema::{DataType, Field, FieldRef};

use super::names::pair_names;
use super::tags::leaves_the_day;
use super::{Kind, Tag, declared, items_of};
use crate::{Side, Spelling};

/// The extension type of a 12-byte binary that holds months, days and milliseconds, each a
/// little-endian 32-bit integer. No Arrow interval that can be stored in Parquet holds all three.
pub const PACKED_INTERVAL: &str = "tabdelta.packed_interval";

#[derive(Clone, Debug)]
pub(crate) enum Domain {
    /// Both sides are NULL throughout.
    Null,
    Bytes,
    /// Bytes without their trailing spaces.
    Padded,
    /// Bytes inside an array literal or JSON, where text spells them as `\x0102`.
    EscapedBytes,
    Json,
    /// JSON inside a value that may itself be JSON, which can't tell its `null` from NULL.
    InnerJson,
    Uuid,
    Boolean,
    /// Integers, which text may spell as booleans.
    Flag,
    /// Exact numbers, counted in units of `10^-scale`.
    Number {
        scale: i8,
        floats: FloatReading,
    },
    /// Text is read as the nearest float of `text_as`.
    Float {
        text_as: FloatWidth,
    },
    /// Dates and times on a wall clock.
    WallClock,
    /// Instants. A time without a zone is read in the given one.
    Instant(Option<Tz>),
    TimeOfDay,
    ZonedTime,
    /// Lengths of time, and times that may leave the day.
    Duration,
    Interval,
    List(Box<Domain>),
    /// As a list, but each value has its own number of dimensions.
    Array(Box<Domain>),
    Ranges(Box<Ranges>),
    /// The domains of the keys and of the values.
    Map(Box<[Domain; 2]>),
    Struct(Vec<Member>),
    Union(Vec<Member>),
}

#[derive(Clone, Debug)]
pub(crate) struct Ranges {
    pub bounds: Domain,
    /// The distance between the cells of neighbouring values, if they are discrete.
    pub step: Option<i64>,
    pub is_multirange: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum FloatReading {
    /// Against an integer.
    Exact,
    /// Against a decimal: the shortest decimal that reads back as the float.
    Shortest,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum FloatWidth {
    Half,
    Single,
    Double,
}

/// A field of a struct or a variant of a union.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub name: String,
    /// Its position on each side. Where a struct lacks it, it is NULL.
    pub positions: [Option<usize>; 2],
    pub domain: Domain,
}

#[derive(Debug)]
pub(crate) enum Mismatch {
    NoCommonMeaning,
    NeedsTimezone { instants: Side },
}

/// Numbers with more places than this are hashed, which is as exact but slower.
const USUAL_SCALE: i8 = 18;

/// What a type means, whatever its layout.
#[derive(Clone)]
enum Meaning<'a> {
    Null,
    Text,
    Padded,
    Json,
    JsonValue,
    Numeral,
    BitString,
    Flag,
    Binary,
    Uuid,
    Boolean,
    Integer,
    Decimal(i8),
    Float(FloatWidth),
    WallClock,
    Instant,
    TimeOfDay,
    ZonedTime,
    Duration,
    Interval,
    List(&'a Field),
    /// The field of the literals, as for ranges.
    Array(&'a Field),
    Ranges(&'a Field),
    Map(&'a Field, &'a Field),
    Struct(Vec<&'a FieldRef>),
    Union(Vec<&'a FieldRef>),
}

impl<'a> Meaning<'a> {
    fn of(field: &'a Field) -> Self {
        match Tag::of(field) {
            Some(Tag::Number) => Self::Decimal(USUAL_SCALE),
            Some(Tag::Float) => Self::Float(FloatWidth::Double),
            Some(Tag::WallClock) => Self::WallClock,
            Some(Tag::Instant) => Self::Instant,
            Some(Tag::TimeOfDay) => Self::TimeOfDay,
            Some(Tag::ZonedTime) => Self::ZonedTime,
            Some(Tag::Elapsed) => Self::Duration,
            Some(Tag::Interval) => Self::Interval,
            Some(Tag::Array) => Self::Array(field),
            Some(Tag::Range | Tag::Multirange) => Self::Ranges(field),
            Some(Tag::Json) => Self::Json,
            Some(Tag::JsonValue) => Self::JsonValue,
            Some(Tag::Numeral) => Self::Numeral,
            Some(Tag::Padded) => Self::Padded,
            Some(Tag::BitString) => Self::BitString,
            Some(Tag::Flag) => Self::Flag,
            Some(Tag::Uuid) => Self::Uuid,
            None if leaves_the_day(field) => Self::Duration,
            Some(Tag::Mixed) | None => {
                Self::of_type(field.data_type(), field.extension_type_name())
            }
        }
    }

    fn of_kind(kind: Kind) -> Self {
        match kind {
            Kind::Text => Self::Text,
            Kind::Integer => Self::Integer,
            Kind::Decimal => Self::Decimal(USUAL_SCALE),
            Kind::Float => Self::Float(FloatWidth::Double),
            Kind::Boolean => Self::Boolean,
            Kind::Date | Kind::Timestamp => Self::WallClock,
            Kind::Instant => Self::Instant,
            Kind::Time => Self::TimeOfDay,
            Kind::Uuid => Self::Uuid,
            Kind::Json => Self::Json,
        }
    }

    fn of_type(data_type: &'a DataType, extension: Option<&str>) -> Self {
        use DataType::*;
        match data_type {
            Null => Self::Null,
            Boolean => Self::Boolean,
            Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 | UInt64 => Self::Integer,
            Decimal32(_, scale)
            | Decimal64(_, scale)
            | Decimal128(_, scale)
            | Decimal256(_, scale) => Self::Decimal(*scale),
            Float16 => Self::Float(FloatWidth::Half),
            Float32 => Self::Float(FloatWidth::Single),
            Float64 => Self::Float(FloatWidth::Double),
            Utf8 | LargeUtf8 | Utf8View => Self::Text,

            FixedSizeBinary(12) if extension == Some(PACKED_INTERVAL) => Self::Interval,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Binary,
            Date32 | Date64 | Timestamp(_, None) => Self::WallClock,
            Timestamp(_, Some(_)) => Self::Instant,
            Time32(_) | Time64(_) => Self::TimeOfDay,
            Duration(_) => Self::Duration,
            Interval(_) => Self::Interval,
            List(item)
            | LargeList(item)
            | ListView(item)
            | LargeListView(item)
            | FixedSizeList(item, _) => Self::List(item),
            Map(entry, _) => match entry.data_type() {
                Struct(pair) if pair.len() == 2 => Self::Map(&pair[0], &pair[1]),
                _ => Self::List(entry),
            },
            Struct(fields) => Self::Struct(fields.iter().collect()),
            Union(variants, _) => Self::Union(variants.iter().map(|(_, field)| field).collect()),
            Dictionary(_, values) => Self::of_type(values, extension),
            RunEndEncoded(_, values) => Self::of(values),
        }
    }
}

impl Domain {
    /// Picks the domain of a column. `zone` is the zone of times that have none.
    pub fn common(old: &Field, new: &Field, zone: Option<Tz>) -> Result<Domain, Mismatch> {
        use Meaning as M;
        let spelled = |field| Spelling::foreign(field).map(|spelling| spelling.kind());
        let kind = declared(old).or(declared(new)).or_else(|| spelled(old).or(spelled(new)));
        let (old, new) = match (Meaning::of(old), Meaning::of(new)) {
            (M::Null, known) | (known, M::Null) => (known.clone(), known),
            meanings => meanings,
        };
        let (old, new) = match (old, new, kind) {
            (M::Text, M::Text, Some(kind))
            | (M::Text, M::JsonValue, Some(kind))
            | (M::JsonValue, M::Text, Some(kind)) => (M::of_kind(kind), M::Text),
            (old, new, _) => (old, new),
        };
        match (&old, &new) {
            (M::Json | M::JsonValue, M::Json | M::JsonValue) => return Ok(Domain::Json),
            (M::Json | M::JsonValue | M::Text | M::Padded, other)
            | (other, M::Json | M::JsonValue | M::Text | M::Padded)
                if let Some(domain) = Self::against_text(other, zone) =>
            {
                return domain;
            }
            (M::Numeral, &M::Float(text_as)) | (&M::Float(text_as), M::Numeral) => {
                return Ok(Domain::Float { text_as });
            }
            (M::Json, M::Text | M::Padded) | (M::Text | M::Padded, M::Json) => {
                return Ok(Domain::Json);
            }
            (M::Padded, M::Padded | M::Text) | (M::Text, M::Padded) => return Ok(Domain::Padded),
            (M::BitString, M::BitString | M::Text | M::Padded)
            | (M::Text | M::Padded, M::BitString) => return Ok(Domain::Bytes),
            (M::Flag, M::Text | M::Padded) | (M::Text | M::Padded, M::Flag) => {
                return Ok(Domain::Flag);
            }
            _ => {}
        }
        let [old, new] = [old, new].map(|meaning| match meaning {
            M::Padded | M::JsonValue => M::Text,
            M::Numeral => M::Decimal(USUAL_SCALE),
            M::Flag => M::Integer,
            other => other,
        });
        let number = |scale, floats| Domain::Number { scale, floats };
        let old_has_instants = matches!(old, M::Instant);
        Ok(match (old, new) {
            (M::Null, M::Null) => Domain::Null,
            (M::Uuid, M::Text) | (M::Text, M::Uuid) => Domain::Uuid,
            (M::Text | M::Binary | M::Uuid, M::Text | M::Binary | M::Uuid) => Domain::Bytes,
            (M::Boolean, M::Boolean | M::Text) | (M::Text, M::Boolean) => Domain::Boolean,
            (M::Float(_), M::Float(_)) => Domain::Float { text_as: FloatWidth::Double },
            (M::Float(width), M::Text) | (M::Text, M::Float(width)) => {
                Domain::Float { text_as: width }
            }
            (M::Integer, M::Integer | M::Boolean | M::Float(_) | M::Text)
            | (M::Boolean | M::Float(_) | M::Text, M::Integer) => number(0, FloatReading::Exact),
            (M::Decimal(a), M::Decimal(b)) => number(a.max(b), FloatReading::Shortest),
            (M::Decimal(scale), M::Integer | M::Float(_) | M::Text)
            | (M::Integer | M::Float(_) | M::Text, M::Decimal(scale)) => {
                number(scale.max(0), FloatReading::Shortest)
            }
            (M::WallClock, M::WallClock) => Domain::WallClock,
            (M::WallClock, M::Text) | (M::Text, M::WallClock) if zone.is_none() => {
                Domain::WallClock
            }
            (M::WallClock, M::Instant) | (M::Instant, M::WallClock) if zone.is_none() => {
                let instants = if old_has_instants { Side::Old } else { Side::New };
                return Err(Mismatch::NeedsTimezone { instants });
            }
            (M::WallClock | M::Instant | M::Text, M::WallClock | M::Instant | M::Text) => {
                Domain::Instant(zone)
            }
            (M::TimeOfDay, M::TimeOfDay | M::Text) | (M::Text, M::TimeOfDay) => Domain::TimeOfDay,
            (M::ZonedTime, M::ZonedTime) => Domain::ZonedTime,
            (M::Duration | M::TimeOfDay, M::Duration | M::TimeOfDay) => Domain::Duration,
            (
                M::Interval | M::Duration | M::TimeOfDay,
                M::Interval | M::Duration | M::TimeOfDay,
            ) => Domain::Interval,
            (M::Ranges(a), M::Ranges(b)) if Tag::of(a) == Tag::of(b) => {
                Self::of_ranges(a, b, zone)?
            }
            (M::Array(a), M::Array(b)) => Self::of_arrays(&items_of(a), &items_of(b), zone)?,
            (M::Array(a), M::List(b)) => Self::of_arrays(&level_of(a, b), b, zone)?,
            (M::List(a), M::Array(b)) => Self::of_arrays(a, &level_of(b, a), zone)?,
            (M::List(a), M::List(b)) => Domain::List(Box::new(Self::common(a, b, zone)?)),
            (M::Map(old_key, old_value), M::Map(new_key, new_value)) => Domain::Map(Box::new([
                Self::common(old_key, new_key, zone)?,
                Self::common(old_value, new_value, zone)?,
            ])),
            (M::Struct(a), M::Struct(b)) => Domain::Struct(members(&a, &b, zone)?),
            (M::Union(a), M::Union(b)) => Domain::Union(members(&a, &b, zone)?),
            _ => return Err(Mismatch::NoCommonMeaning),
        })
    }

    fn of_arrays(old: &Field, new: &Field, zone: Option<Tz>) -> Result<Domain, Mismatch> {
        Ok(Domain::Array(Self::of_spelled_parts(old, new, zone)?.into()))
    }

    fn of_ranges(old: &Field, new: &Field, zone: Option<Tz>) -> Result<Domain, Mismatch> {
        let is_multirange = Tag::of(old) == Some(Tag::Multirange);
        let [old, new] = [old, new].map(items_of);
        let step = match (old.data_type(), new.data_type()) {
            (DataType::Int64, DataType::Int64) => Some(1),
            (DataType::Date32, DataType::Date32) => Some(crate::cell::DAY),
            _ => None,
        };
        let bounds = Self::of_spelled_parts(&old, &new, zone)?;
        Ok(Domain::Ranges(Ranges { bounds, step, is_multirange }.into()))
    }

    /// The domain of two parts, of which at least one is spelled inside a text.
    fn of_spelled_parts(old: &Field, new: &Field, zone: Option<Tz>) -> Result<Domain, Mismatch> {
        Ok(match [old, new].map(Meaning::of) {
            [Meaning::Binary, Meaning::Binary | Meaning::Text]
            | [Meaning::Text, Meaning::Binary] => Domain::EscapedBytes,
            [Meaning::Uuid, Meaning::Uuid | Meaning::Null] | [Meaning::Null, Meaning::Uuid] => {
                Domain::Uuid
            }
            [Meaning::Float(text_as), Meaning::Float(FloatWidth::Single)]
            | [Meaning::Float(FloatWidth::Single), Meaning::Float(text_as)] => {
                Domain::Float { text_as }
            }
            _ => Self::common(old, new, zone)?,
        })
    }

    /// The domain of a value with parts, against text or JSON that spells it.
    fn against_text(nested: &Meaning<'_>, zone: Option<Tz>) -> Option<Result<Domain, Mismatch>> {
        let text = Field::new("", DataType::Utf8, true);
        let part = |field: &Field| match Meaning::of(field) {
            Meaning::Json | Meaning::JsonValue | Meaning::Null => Ok(Domain::InnerJson),
            _ => Self::of_spelled_parts(field, &text, zone),
        };
        let member = |(at, field): (usize, &&FieldRef)| {
            Ok(Member {
                name: field.name().clone(),
                positions: [Some(at); 2],
                domain: part(field)?,
            })
        };
        Some(match nested {
            Meaning::List(item) => part(item).map(|item| Domain::List(item.into())),
            Meaning::Array(array) => part(&items_of(array)).map(|item| Domain::Array(item.into())),
            Meaning::Ranges(ranges) => Self::of_ranges(ranges, ranges, zone),
            Meaning::ZonedTime => Ok(Domain::ZonedTime),
            Meaning::Duration => Ok(Domain::Duration),
            Meaning::Interval => Ok(Domain::Interval),
            Meaning::Map(key, value) => {
                part(key).and_then(|key| Ok(Domain::Map([key, part(value)?].into())))
            }
            Meaning::Struct(fields) => {
                fields.iter().enumerate().map(member).collect::<Result<_, _>>().map(Domain::Struct)
            }
            _ => return None,
        })
    }

    /// The kind of value that text is read as here, against this field, if `--type` can name it.
    pub fn kind(&self, other: &Field) -> Option<Kind> {
        Some(match (self, Meaning::of(other)) {
            (Domain::Number { .. }, _) => Kind::Decimal,
            (Domain::Float { text_as: FloatWidth::Double }, _) => Kind::Float,
            (Domain::Boolean, _) => Kind::Boolean,
            (Domain::Uuid, _) => Kind::Uuid,
            (Domain::Json, _) => Kind::Json,
            (Domain::TimeOfDay, _) => Kind::Time,
            (_, Meaning::WallClock) if *other.data_type() == DataType::Date32 => Kind::Date,
            (_, Meaning::WallClock) => Kind::Timestamp,
            (_, Meaning::Instant) => Kind::Instant,
            _ => return None,
        })
    }

    /// What text must spell to be a value here, to follow "is not".
    pub fn expected_text(&self) -> &'static str {
        match self {
            Domain::Uuid => "a UUID",
            Domain::Json | Domain::InnerJson => "JSON",
            Domain::Boolean | Domain::Flag => "a boolean (true or false)",
            Domain::Number { .. } | Domain::Float { .. } => "a number",
            Domain::WallClock => {
                "a date or a time without a zone (an unusual one needs --date-format, and one with an offset --timezone)"
            }
            Domain::Instant(None) => {
                "an instant (an unusual one needs --date-format, and one without an offset --timezone)"
            }
            Domain::Instant(Some(_)) => "a date or a time (an unusual one needs --date-format)",
            Domain::TimeOfDay => "a time of day (such as 14:30:00)",
            Domain::ZonedTime => "a time with an offset (such as 14:30:00+02)",
            Domain::Duration => "a length of time (such as 25:30:00 or 90 minutes)",
            Domain::Interval => "an interval (such as 1 year 2 days 03:00:00, or P1Y2DT3H)",
            Domain::Ranges(ranges) if ranges.is_multirange => {
                "a multirange (such as {[1,5),[7,9)})"
            }
            Domain::Ranges(_) => "a range (such as [1,5))",
            _ => "made of the kinds of value",
        }
    }

    /// Whether this field may hold text that this domain has to parse.
    pub fn may_parse(&self, field: &Field) -> bool {
        self.parses(field.data_type())
    }

    fn parses(&self, data_type: &DataType) -> bool {
        let is_plain =
            data_type.is_primitive() || matches!(data_type, DataType::Boolean | DataType::Null);
        !is_plain && !matches!(self, Domain::Bytes | Domain::Padded)
    }

    /// As `may_parse`, but it looks into a side's lists, maps and structs.
    pub fn may_fail(&self, data_type: &DataType, side: usize) -> bool {
        use DataType::*;
        match (self, data_type) {
            (Domain::List(items), List(item) | LargeList(item) | FixedSizeList(item, _)) => {
                items.may_fail(item.data_type(), side)
            }
            (Domain::Map(parts), Map(entry, _)) if let Struct(pair) = entry.data_type() => {
                parts.iter().zip(pair).any(|(part, field)| part.may_fail(field.data_type(), side))
            }
            (Domain::Struct(members), Struct(fields)) => members.iter().any(|member| {
                let field = member.positions[side].and_then(|at| fields.get(at));
                field.is_some_and(|field| member.domain.may_fail(field.data_type(), side))
            }),
            _ => self.parses(data_type),
        }
    }
}

/// What meets a list's item: a further dimension of the array, or else its items.
fn level_of(array: &Field, item: &Field) -> Field {
    if matches!(Meaning::of(item), Meaning::List(_)) { array.clone() } else { items_of(array) }
}

fn members(
    old: &[&FieldRef],
    new: &[&FieldRef],
    zone: Option<Tz>,
) -> Result<Vec<Member>, Mismatch> {
    let [old_names, new_names] =
        [old, new].map(|side| side.iter().map(|f| f.name().as_str()).collect::<Vec<_>>());
    // Arrow lets members share a name, and then only their order tells them apart.
    let pairs = match old_names == new_names {
        true => (0..old.len()).map(|at| [Some(at); 2]).collect(),
        false => pair_names(&old_names, &new_names).map_err(|_| Mismatch::NoCommonMeaning)?,
    };
    let absent = Field::new("", DataType::Null, true);
    let member = |positions @ [in_old, in_new]: [Option<usize>; 2]| {
        let old = in_old.map_or(&absent, |at| old[at]);
        let new = in_new.map_or(&absent, |at| new[at]);
        let name = if in_new.is_some() { new } else { old }.name().clone();
        Ok(Member { name, positions, domain: Domain::common(old, new, zone)? })
    };
    pairs.into_iter().map(member).collect()
}
