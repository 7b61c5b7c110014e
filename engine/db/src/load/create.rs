//! The types and definitions of the tables and columns that a load makes.

use std::sync::LazyLock;

use arrow_schema::{DataType, Field, Schema};
use regex::Regex;
use tabdelta_core::{Kind, Tag};

use super::Load;
use crate::column::{Class, Column, SIMPLE_TYPE, source_type};
use crate::connection::Connection;
use crate::dialect::Dialect;
use crate::error::Result;

static LENGTH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^n?(?:var)?char(?:acter)?(?: varying)? ?\(([1-9][0-9]{0,6})\)$").unwrap()
});

/// A file can claim any text as a column's type, so only these shapes are repeated in SQL.
static POSTGRES_TYPE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"^[\w ."\[\](),]+$"#).unwrap());
static MYSQL_TYPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^([a-z0-9]+(\([0-9,]+\))?( unsigned)?( zerofill)?|(enum|set)\('([^'\\\p{Cc}]|'')*'(,'([^'\\\p{Cc}]|'')*')*\))$").unwrap()
});

/// The column for a field. `key_columns` is the length of the key if the field is part of it.
pub(super) fn column_for(
    connection: &mut dyn Connection,
    field: &Field,
    key_columns: usize,
    table: &Schema,
) -> Result<Column> {
    let (dialect, name) = (connection.dialect(), field.name());
    let most_bytes = if dialect == Dialect::Postgres { 63 } else { usize::MAX };
    if name.is_empty() || name.len() > most_bytes || name.contains('\0') {
        return Err(format!("no column can be named {name:?}; leave it out with --exclude").into());
    }
    let own = source_type(field)
        .filter(|(from, _)| *from == dialect.name())
        .map(|(_, sql_type)| sql_type);
    let length = length_of(field);
    let class = || {
        class_of(field).ok_or(format!(
            "no column can hold {name:?}, of type {}; leave it out with --exclude",
            field.data_type()
        ))
    };
    Ok(match dialect {
        Dialect::Postgres => {
            let is_known = |sql_type: &&str| {
                POSTGRES_TYPE.is_match(sql_type)
                    && connection
                        .value(&format!("SELECT to_regtype({})", dialect.text(sql_type)))
                        .is_ok_and(|found| found.is_some())
            };
            let sql_type = own.filter(is_known).map_or_else(
                || class().map(|class| postgres_type(class, length)),
                |own| Ok(own.into()),
            )?;
            let described = connection.describe(&format!("(SELECT NULL::{sql_type} AS v) t"))?;
            Column::new(
                name,
                described.last().map_or(Class::Other, |column| column.class.clone()),
                sql_type,
            )
        }
        Dialect::MySql => {
            let is_mariadb = connection
                .value("SELECT VERSION()")?
                .is_some_and(|version| version.contains("MariaDB"));
            // A row holds 65,535 bytes, at four to a character, apart from its long texts.
            let is_crowded = table
                .fields()
                .iter()
                .filter_map(|field| length_of(field).filter(|&length| length <= 1000))
                .sum::<u32>()
                > 15_000;
            let (own, length) =
                if is_crowded && key_columns == 0 && length.is_some_and(|length| length > 20) {
                    (None, None)
                } else {
                    (own, length)
                };
            let is_usable = |sql_type: &&str| {
                let can_index =
                    key_columns == 0 || !(sql_type.ends_with("text") || sql_type.ends_with("blob"));
                MYSQL_TYPE.is_match(sql_type)
                    && can_index
                    && (is_mariadb || !matches!(*sql_type, "uuid" | "inet4" | "inet6"))
            };
            let sql_type = own.filter(is_usable).map_or_else(
                || class().map(|class| mysql_type(class, length, key_columns)),
                |own| Ok(own.into()),
            )?;
            let class = crate::mysql::class(&sql_type);
            // The usual collations would merge keys that differ in case or trailing spaces.
            let exact = if is_mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" };
            let is_text = matches!(class, Class::Text | Class::Padded) || sql_type.ends_with("')");
            Column {
                collation: is_text.then(|| exact.into()),
                ..Column::new(name, class, sql_type)
            }
        }
        Dialect::Sqlite => {
            let own = own.filter(|sql_type| {
                sql_type.is_empty() || SIMPLE_TYPE.is_match(&sql_type.replace(' ', ""))
            });
            crate::sqlite::column(
                name,
                &own.map_or_else(
                    || class().map(|class| sqlite_type(class, length)),
                    |own| Ok(own.into()),
                )?,
            )
        }
    })
}

fn length_of(field: &Field) -> Option<u32> {
    LENGTH.captures(source_type(field)?.1)?[1].parse().ok()
}

fn class_of(field: &Field) -> Option<Class> {
    use DataType::*;
    if let Some(kind) = tabdelta_core::declared(field) {
        return Some(match kind {
            Kind::Text => Class::Text,
            Kind::Integer => Class::Integer(Int64),
            Kind::Decimal => Class::Number,
            Kind::Float => Class::Float64,
            Kind::Boolean => Class::Boolean,
            Kind::Date => Class::Date,
            Kind::Timestamp => Class::Timestamp,
            Kind::Instant => Class::Instant,
            Kind::Time => Class::Time,
            Kind::Uuid => Class::Uuid,
            Kind::Json => Class::Json,
        });
    }
    // SQLite's values say less than its declared types: a date is text, and a price may be whole.
    let declared = source_type(field)
        .filter(|(from, _)| *from == Dialect::Sqlite.name())
        .map(|(_, sql_type)| sql_type.to_uppercase());
    let is_decimal = declared
        .as_ref()
        .is_some_and(|sql_type| sql_type.starts_with("DEC") || sql_type.starts_with("NUMERIC"));
    Some(
        match (
            Tag::of(field),
            field.data_type(),
            declared.map(|sql_type| crate::sqlite::column("", &sql_type).class),
        ) {
            (
                None,
                Utf8,
                Some(time @ (Class::Date | Class::Timestamp | Class::Instant | Class::Time)),
            ) => time,
            (None, Utf8 | Int64, _) if is_decimal => Class::Number,
            (Some(Tag::Number | Tag::Numeral), ..) => Class::Number,
            (Some(Tag::Float), ..) => Class::Float64,
            (Some(Tag::WallClock), ..)
                if source_type(field).is_some_and(|(_, sql_type)| sql_type == "date") =>
            {
                Class::Date
            }
            (Some(Tag::WallClock), ..) | (_, Timestamp(_, None), _) => Class::Timestamp,
            (Some(Tag::Instant), ..) | (_, Timestamp(..), _) => Class::Instant,
            (Some(Tag::TimeOfDay), ..) | (_, Time32(_) | Time64(_), _) => Class::Time,
            (Some(Tag::Json), ..) => Class::Json,
            (Some(Tag::Padded), ..) => Class::Padded,
            (Some(Tag::Uuid), ..) => Class::Uuid,
            (Some(Tag::Flag), ..) | (_, Boolean, _) => Class::Boolean,
            (_, Dictionary(_, values), _) => {
                return class_of(&field.clone().with_data_type(*values.clone()));
            }
            (_, RunEndEncoded(_, values), _) => return class_of(values),
            (_, integer, _) if integer.is_integer() => Class::Integer(integer.clone()),
            (
                _,
                &(Decimal32(precision, scale)
                | Decimal64(precision, scale)
                | Decimal128(precision, scale)
                | Decimal256(precision, scale)),
                _,
            ) => {
                if scale < 0 {
                    Class::Number
                } else {
                    Class::Decimal(precision, scale)
                }
            }
            (_, Float16 | Float32, _) => Class::Float32,
            (_, Float64, _) => Class::Float64,
            (_, Null | Utf8 | LargeUtf8 | Utf8View, _) => Class::Text,
            (_, Binary | LargeBinary | BinaryView | FixedSizeBinary(_), _)
                if field.extension_type_name() != Some(tabdelta_core::PACKED_INTERVAL) =>
            {
                Class::Binary
            }
            (_, Date32 | Date64, _) => Class::Date,
            _ => return None,
        },
    )
}

fn postgres_type(class: Class, length: Option<u32>) -> String {
    use DataType::*;
    match (class, length) {
        (Class::Decimal(precision, scale), _) => return format!("numeric({precision},{scale})"),
        (Class::Padded, Some(length)) => return format!("character({length})"),
        (Class::Text, Some(length)) => return format!("character varying({length})"),
        (Class::Boolean, _) => "boolean",
        (Class::Integer(Int8 | UInt8 | Int16), _) => "smallint",
        (Class::Integer(UInt16 | Int32), _) => "integer",
        (Class::Integer(UInt64), _) => "numeric(20,0)",
        (Class::Integer(_), _) => "bigint",
        (Class::Number, _) => "numeric",
        (Class::Float32, _) => "real",
        (Class::Float64, _) => "double precision",
        (Class::Json, _) => "jsonb",
        (Class::Binary, _) => "bytea",
        (Class::Uuid, _) => "uuid",
        (Class::Date, _) => "date",
        (Class::Timestamp, _) => "timestamp",
        (Class::Instant, _) => "timestamptz",
        (Class::Time, _) => "time",
        _ => "text",
    }
    .into()
}

fn mysql_type(class: Class, length: Option<u32>, key_columns: usize) -> String {
    // An index has 3072 bytes, at four to a character.
    let in_key = 760usize.checked_div(key_columns).map(|room| room.min(255));
    match (class, length, in_key) {
        (Class::Decimal(precision @ ..=65, scale @ ..=30), ..) => {
            return format!("decimal({precision},{scale})");
        }
        (Class::Padded, Some(length @ ..=255), _) => return format!("char({length})"),
        (Class::Text | Class::Padded, Some(length @ ..=1000), None)
        | (Class::Text, Some(length @ ..=255), _) => return format!("varchar({length})"),
        (Class::Text | Class::Padded, _, Some(room)) => return format!("varchar({room})"),
        (Class::Binary, _, Some(room)) => return format!("varbinary({room})"),
        (Class::Integer(integer), ..) => {
            let name = ["tinyint", "smallint", "int", "bigint"]
                [integer.primitive_width().unwrap_or(8).ilog2() as usize];
            return format!(
                "{name}{}",
                if integer.is_unsigned_integer() { " unsigned" } else { "" }
            );
        }
        (Class::Boolean, ..) => "tinyint(1)",
        (Class::Number | Class::Decimal(..), ..) => "decimal(65,30)",
        (Class::Float32, ..) => "float",
        (Class::Float64, ..) => "double",
        (Class::Json, ..) => "json",
        (Class::Binary, ..) => "longblob",
        (Class::Uuid, ..) => "char(36)",
        (Class::Date, ..) => "date",
        (Class::Timestamp, ..) => "datetime(6)",
        (Class::Instant, ..) => "timestamp(6)",
        (Class::Time, ..) => "time(6)",
        _ => "longtext",
    }
    .into()
}

fn sqlite_type(class: Class, length: Option<u32>) -> String {
    match (class, length) {
        // SQLite keeps 15 digits of a fraction and 63 bits of an integer, so more must be text.
        (Class::Decimal(precision @ ..=15, scale), _) => {
            return format!("DECIMAL({precision},{scale})");
        }
        (Class::Padded, Some(length)) => return format!("CHAR({length})"),
        (Class::Text, Some(length)) => return format!("VARCHAR({length})"),
        (Class::Boolean, _) => "BOOLEAN",
        (Class::Integer(integer), _) if integer != DataType::UInt64 => "INTEGER",
        (Class::Float32 | Class::Float64, _) => "REAL",
        (Class::Binary, _) => "BLOB",
        (Class::Date, _) => "DATE",
        (Class::Timestamp, _) => "DATETIME",
        (Class::Instant, _) => "TIMESTAMPTZ",
        (Class::Time, _) => "TIME",
        _ => "TEXT",
    }
    .into()
}

impl Load<'_> {
    /// The statements that make the table or its missing columns, each with one that undoes it.
    pub(super) fn definitions(&self) -> Vec<(String, String)> {
        let (target, dialect) = (self.target, self.target.dialect());
        let table = &target.table.sql;
        if target.exists {
            let add = |column: &Column| {
                let (definition, name) = (column.definition(dialect), dialect.quote(&column.name));
                (
                    format!("ALTER TABLE {table} ADD COLUMN {definition}"),
                    format!("ALTER TABLE {table} DROP COLUMN {name}"),
                )
            };
            return target.added.iter().filter(|_| !self.is_applied).map(add).collect();
        }
        let version =
            target.markers.columns.first().filter(|_| target.options.mode == super::Mode::Scd2);
        let key: Vec<&String> =
            target.key_columns().chain(version).map(|column| &column.name).collect();
        let is_primary = !self.inserts.null_keys.contains(&true);
        let define = |column: &Column| {
            Column { nullable: !(is_primary && key.contains(&&column.name)), ..column.clone() }
                .definition(dialect)
        };
        let mut parts: Vec<String> = target.added.iter().map(define).collect();
        if !key.is_empty() {
            parts.push(format!(
                "{} ({})",
                if is_primary { "PRIMARY KEY" } else { "UNIQUE" },
                dialect.list("", key.iter().copied())
            ));
        }
        vec![(
            format!("CREATE TABLE {table} ({}){}", parts.join(", "), dialect.engine()),
            format!("DROP TABLE {table}"),
        )]
    }
}

impl Dialect {
    /// A server's default engine may be one that can't roll back.
    pub(crate) fn engine(self) -> &'static str {
        if self == Dialect::MySql { " ENGINE = InnoDB" } else { "" }
    }
}
