//! What MySQL says about its tables.

use arrow_schema::DataType;
use mysql::consts::{ColumnFlags, ColumnType};

use super::DIALECT;
use crate::address::TableName;
use crate::column::{Class, Column, Role};
use crate::connection::{Connection, ForeignKey, Table, choose_table, group_foreign_keys, texts};
use crate::error::Result;

pub(super) fn find_table(
    connection: &mut dyn Connection,
    typed: &TableName,
) -> Result<(String, Option<Table>)> {
    let current = connection.value("SELECT DATABASE()")?;
    let schema = typed
        .schema
        .clone()
        .or(current.clone())
        .ok_or("name a database in the URL, or before the table")?;
    if current.is_none() {
        connection.execute(&format!("USE {}", DIALECT.quote(&schema)))?;
    }
    let found = connection.query(&format!(
        "SELECT table_schema, table_name, table_type, engine,
            (SELECT transactions FROM information_schema.engines e WHERE e.engine = t.engine)
        FROM information_schema.tables t WHERE table_schema = {} AND lower(table_name) = lower({})",
        DIALECT.text(&schema),
        DIALECT.text(&typed.name)
    ))?;
    let Some([schema, name, kind, engine, transactions]) = choose_table(found, typed)?.map(texts)
    else {
        return Ok((schema, None));
    };
    let sql = DIALECT.qualified(&schema, &name);
    // The catalog's own comparison of names may ignore case, so these ask the table itself.
    let column = |[name, sql_type, collation, nullable, _, _, extra]: [String; 7]| {
        // MySQL also says DEFAULT_GENERATED, of a column whose default is an expression.
        let is_generated = extra.split([' ', ',']).any(|word| word == "GENERATED");
        Column {
            collation: Some(collation)
                .filter(|name| !name.is_empty() && name != "NULL")
                .map(|name| DIALECT.quote(&name)),
            nullable: nullable == "YES",
            role: if is_generated { Role::Generated } else { Role::Plain },
            ..Column::new(name, class(&sql_type), sql_type)
        }
    };
    let columns = connection
        .query(&format!("SHOW FULL COLUMNS FROM {sql}"))?
        .into_iter()
        .map(texts)
        .map(column)
        .collect();
    let indexed = connection.query(&format!("SHOW KEYS FROM {sql}"))?.into_iter().map(texts);
    let primary_key = indexed
        .filter(|[_, _, index, _, _]| index == "PRIMARY")
        .map(|[.., column]| column)
        .collect();
    let unfit = match () {
        _ if kind.contains("VIEW") => Some("it is a view, and only tables can be loaded".into()),
        _ => (transactions != "YES")
            .then(|| format!("its storage engine, {engine}, can't roll back; change it to InnoDB")),
    };
    Ok((schema.clone(), Some(Table { sql, schema, name, columns, primary_key, unfit })))
}

/// A column of a query's result.
pub(super) fn describe(column: &mysql::Column) -> Column {
    use ColumnType::*;
    const BINARY: u16 = 63;
    let (length, places) = (column.column_length(), u32::from(column.decimals()));
    let is_unsigned = column.flags().contains(ColumnFlags::UNSIGNED_FLAG);
    let integer = |name: &str| format!("{name}{}", if is_unsigned { " unsigned" } else { "" });
    let timed = |name: &str| format!("{name}({})", places.min(6));
    let is_text = column.character_set() != BINARY;
    let sql_type = match column.column_type() {
        MYSQL_TYPE_TINY => integer(if length == 1 { "tinyint(1)" } else { "tinyint" }),
        MYSQL_TYPE_SHORT | MYSQL_TYPE_YEAR => integer("smallint"),
        MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG => integer("int"),
        MYSQL_TYPE_LONGLONG => integer("bigint"),
        MYSQL_TYPE_FLOAT => "float".into(),
        MYSQL_TYPE_DOUBLE => "double".into(),
        // The length counts the point and the sign.
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            let digits = length.saturating_sub(u32::from(places > 0) + u32::from(!is_unsigned));
            format!("decimal({},{places})", digits.clamp(places.max(1), 65))
        }
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => "date".into(),
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_DATETIME2 => timed("datetime"),
        MYSQL_TYPE_TIMESTAMP | MYSQL_TYPE_TIMESTAMP2 => timed("timestamp"),
        MYSQL_TYPE_TIME | MYSQL_TYPE_TIME2 => timed("time"),
        MYSQL_TYPE_BIT => format!("bit({length})"),
        MYSQL_TYPE_JSON => "json".into(),
        MYSQL_TYPE_STRING if is_text && length <= 4 * 255 => format!("char({})", length / 4),
        MYSQL_TYPE_VAR_STRING if is_text && length <= 4 * 1000 => {
            format!("varchar({})", length / 4)
        }
        MYSQL_TYPE_NULL => "longtext".into(),
        _ => if is_text { "longtext" } else { "longblob" }.into(),
    };
    Column::new(column.name_str(), class(&sql_type), sql_type)
}

pub(super) fn foreign_keys(
    connection: &mut dyn Connection,
    table: &Table,
) -> Result<Vec<ForeignKey>> {
    let (schema, name) = (DIALECT.text(&table.schema), DIALECT.text(&table.name));
    let rows = connection.query(&format!(
        "SELECT k.constraint_name, k.table_schema, k.table_name, referenced_table_schema, k.referenced_table_name,
            column_name, referenced_column_name, coalesce((
                SELECT max(delete_rule IN ('CASCADE', 'SET NULL', 'SET DEFAULT')) FROM information_schema.referential_constraints r
                WHERE r.constraint_schema = k.constraint_schema AND r.constraint_name = k.constraint_name
                    AND r.table_name = k.table_name), 1)
        FROM information_schema.key_column_usage k WHERE k.referenced_table_name IS NOT NULL
            AND (k.table_schema = {schema} AND k.table_name = {name} OR referenced_table_schema = {schema} AND k.referenced_table_name = {name})
        ORDER BY 2, 3, 1"
    ))?;
    Ok(group_foreign_keys(DIALECT, rows))
}

pub(crate) fn class(sql_type: &str) -> Class {
    use DataType::*;
    let name = sql_type.split(['(', ' ']).next().unwrap_or_default();
    let modifier = sql_type.split(['(', ')']).nth(1).unwrap_or_default();
    let integer = |signed, unsigned| {
        Class::Integer(if sql_type.contains("unsigned") { unsigned } else { signed })
    };
    match name {
        "tinyint" | "bit" if modifier == "1" => Class::Flag,
        "tinyint" => integer(Int8, UInt8),
        "smallint" => integer(Int16, UInt16),
        "year" => Class::Integer(Int16),
        "mediumint" | "int" => integer(Int32, UInt32),
        "bigint" => integer(Int64, UInt64),
        "bit" => Class::Integer(UInt64),
        "float" => Class::Float32,
        "double" => Class::Float64,
        "decimal" => match modifier
            .split_once(',')
            .map(|(precision, scale)| (precision.parse(), scale.parse()))
        {
            Some((Ok(precision), Ok(scale))) => Class::Decimal(precision, scale),
            _ => Class::Number,
        },
        "char" => Class::Padded,
        "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" => Class::Text,
        "json" => Class::Json,
        "uuid" => Class::Uuid,
        "date" => Class::Date,
        "datetime" => Class::Timestamp,
        "timestamp" => Class::Instant,
        "time" => Class::Time,
        "enum" | "set" | "inet4" | "inet6" => Class::Other,
        // Geometries and vectors go in and out as their stored bytes.
        _ => Class::Binary,
    }
}
