//! A database's column, and the Arrow field that carries it.

use std::sync::LazyLock;

use arrow_schema::{DataType, Field, TimeUnit};
use regex::Regex;
use tabdelta_core::Tag;

use crate::dialect::Dialect;

/// The metadata of a field that holds `dialect:type`, so that `--create` can repeat the type.
const SOURCE_TYPE: &str = "tabdelta:source_type";

/// One word, and perhaps a length or a precision.
pub(crate) static SIMPLE_TYPE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[A-Za-z][A-Za-z0-9]*(\([0-9]+(,[0-9]+)?\))?$").unwrap());

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub name: String,
    pub class: Class,
    /// Its type as the server spells it.
    pub sql_type: String,
    /// Its quoted collation, if it has one of its own.
    pub collation: Option<String>,
    pub nullable: bool,
    pub role: Role,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Role {
    Plain,
    /// The server computes it, and it can't be written.
    Generated,
    /// PostgreSQL numbers it from this quoted sequence. With `always`, it can't be updated.
    Serial {
        sequence: String,
        always: bool,
    },
}

/// What a column holds, in terms that all three databases share.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Class {
    Boolean,
    /// An integer that by convention is a boolean.
    Flag,
    Integer(DataType),
    Decimal(u8, i8),
    /// An exact number that no Arrow decimal can hold.
    Number,
    Float32,
    Float64,
    Text,
    /// CHAR(n).
    Padded,
    /// JSON that the server normalises.
    Json,
    /// PostgreSQL's bit strings.
    BitString,
    Binary,
    Uuid,
    Date,
    Timestamp,
    Instant,
    Time,
    /// Any other type, as the server's text.
    Other,
    /// A SQLite column without affinity.
    Any,
}

/// Which columns are read as the server's text, although their types have Arrow counterparts.
#[derive(Clone, Debug)]
pub enum AsText {
    /// Those that turned out to need it.
    Only(Vec<String>),
    /// Every column that could need it.
    All,
}

/// A value that its column's Arrow type can't hold: NaN in a decimal, infinity, or a zero date.
/// The table can be read again with that column [`AsText`].
#[derive(Debug, thiserror::Error)]
#[error("column {0:?} holds a value that its Arrow type can't")]
pub struct Misfit(pub String);

impl Default for AsText {
    fn default() -> Self {
        AsText::Only(Vec::new())
    }
}

impl AsText {
    /// Adds a column. A third means that there may be many, and each costs a fresh start.
    /// Returns whether that changed anything.
    pub fn add(&mut self, misfit: &Misfit) -> bool {
        match self {
            AsText::All => return false,
            AsText::Only(columns) if columns.len() < 2 => columns.push(misfit.0.clone()),
            _ => *self = AsText::All,
        }
        true
    }

    fn covers(&self, name: &String) -> bool {
        !matches!(self, AsText::Only(columns) if !columns.contains(name))
    }
}

impl Column {
    pub fn new(name: impl Into<String>, class: Class, sql_type: impl Into<String>) -> Column {
        Column {
            name: name.into(),
            class,
            sql_type: sql_type.into(),
            collation: None,
            nullable: true,
            role: Role::Plain,
        }
    }

    pub fn definition(&self, dialect: Dialect) -> String {
        let collation =
            self.collation.as_ref().map(|name| format!(" COLLATE {name}")).unwrap_or_default();
        // Without it, MySQL may give a TIMESTAMP a default and update it on every write.
        let null = if dialect == Dialect::MySql && self.class == Class::Instant && self.nullable {
            " NULL"
        } else {
            ""
        };
        // A SQLite type is any text at all, so all but the plain ones are quoted.
        let is_plain = |sql_type: &str| sql_type.is_empty() || SIMPLE_TYPE.is_match(sql_type);
        let sql_type = if dialect == Dialect::Sqlite && !is_plain(&self.sql_type) {
            dialect.quote(&self.sql_type)
        } else {
            self.sql_type.clone()
        };
        format!("{} {sql_type}{collation}{null}", dialect.quote(&self.name))
    }

    /// The field of a PostgreSQL or MySQL column.
    pub fn field(&self, dialect: Dialect, as_text: &AsText) -> Field {
        use DataType::{Timestamp, Utf8};
        let (data_type, tag) = match (&self.class, as_text.covers(&self.name)) {
            (Class::Number, _) | (Class::Decimal(..), true) if dialect == Dialect::Postgres => {
                (Utf8, Some(Tag::Number))
            }
            (Class::Date | Class::Timestamp, true) => (Utf8, Some(Tag::WallClock)),
            (Class::Instant, true) => (Utf8, Some(Tag::Instant)),
            (Class::Time, true) => (Utf8, Some(Tag::TimeOfDay)),
            (Class::Boolean, _) => (DataType::Boolean, None),
            (Class::Flag, _) => (DataType::Int16, Some(Tag::Flag)),
            (Class::Integer(data_type), _) => (data_type.clone(), None),
            (&Class::Decimal(precision @ ..=38, scale), _) => {
                (DataType::Decimal128(precision, scale), None)
            }
            (&Class::Decimal(precision, scale), _) => {
                (DataType::Decimal256(precision, scale), None)
            }
            (Class::Number, _) => (Utf8, Some(Tag::Number)),
            (Class::Float32, _) => (DataType::Float32, None),
            (Class::Float64, _) => (DataType::Float64, None),
            (Class::Text | Class::Other | Class::Any, _) => (Utf8, None),
            (Class::Padded, _) => (Utf8, Some(Tag::Padded)),
            (Class::Json, _) => (Utf8, Some(Tag::Json)),
            (Class::BitString, _) => (Utf8, Some(Tag::BitString)),
            (Class::Binary, _) => (DataType::Binary, None),
            (Class::Uuid, _) => (DataType::FixedSizeBinary(16), Some(Tag::Uuid)),
            (Class::Date, _) => (DataType::Date32, None),
            (Class::Timestamp, _) => (Timestamp(TimeUnit::Microsecond, None), None),
            (Class::Instant, _) => (Timestamp(TimeUnit::Microsecond, Some("UTC".into())), None),
            (Class::Time, _) => (DataType::Time64(TimeUnit::Microsecond), None),
        };
        self.field_of(dialect, data_type, tag)
    }

    pub fn field_of(&self, dialect: Dialect, data_type: DataType, tag: Option<Tag>) -> Field {
        let source_type = format!("{}:{}", dialect.name(), self.sql_type);
        let field =
            Field::new(&self.name, data_type, true).with_metadata([(SOURCE_TYPE, source_type)]);
        tag.into_iter().fold(field, |field, tag| tag.on(field))
    }
}

/// The dialect and type of the column that a field came from. A file can claim anything here.
pub(crate) fn source_type(field: &Field) -> Option<(&str, &str)> {
    field.metadata().get(SOURCE_TYPE)?.split_once(':')
}
