//! What PostgreSQL says about its tables.

use arrow_schema::DataType;

use super::DIALECT;
use crate::address::TableName;
use crate::column::{Class, Column, Role};
use crate::connection::{Connection, ForeignKey, Table, choose_table, group_foreign_keys, texts};
use crate::error::Result;

/// For a row `a` with `atttypid` and `atttypmod`: its type, and the type under any domains.
const TYPES: &str = "format_type(a.atttypid, a.atttypmod), (
    WITH RECURSIVE base (id, modifier, depth) AS (
        SELECT a.atttypid, a.atttypmod, 0
        UNION ALL SELECT typbasetype, typtypmod, depth + 1 FROM base, pg_type WHERE oid = id AND typtype = 'd')
    SELECT format_type(id, modifier) FROM base WHERE depth = (SELECT max(depth) FROM base))";

pub(super) fn find_table(
    connection: &mut dyn Connection,
    typed: &TableName,
) -> Result<(String, Option<Table>)> {
    let scope = match &typed.schema {
        Some(schema) => format!("lower(nspname) = lower({})", DIALECT.text(schema)),
        None => "pg_table_is_visible(c.oid)".into(),
    };
    let found = connection.query(&format!(
        "SELECT nspname, relname, c.oid, relkind FROM pg_class c, pg_namespace n
        WHERE n.oid = relnamespace AND relkind IN ('r', 'p', 'v', 'm', 'f') AND lower(relname) = lower({}) AND {scope}",
        DIALECT.text(&typed.name)
    ))?;
    let default_schema = connection.value("SELECT current_schema()")?.unwrap_or("public".into());
    let Some([schema, name, oid, kind]) = choose_table(found, typed)?.map(texts) else {
        return Ok((default_schema, None));
    };
    let mut rows = connection.query(&format!(
        "SELECT attnum, attname, {TYPES}, attnotnull, attgenerated, attidentity,
            (SELECT attcollation::regcollation WHERE attcollation NOT IN (0, 100)),
            coalesce(
                (SELECT objid::regclass FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'i'
                    AND refobjid = attrelid AND refobjsubid = attnum LIMIT 1),
                (SELECT s.oid::regclass FROM pg_attrdef d, pg_depend, pg_class s
                    WHERE adrelid = attrelid AND adnum = attnum AND classid = 'pg_attrdef'::regclass
                    AND objid = d.oid AND refobjid = s.oid AND s.relkind = 'S' LIMIT 1)),
            (SELECT array_position(conkey, attnum) FROM pg_constraint WHERE conrelid = attrelid AND contype = 'p')
        FROM pg_attribute a WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped"
    ))?;
    rows.sort_by_key(|row| row[0].as_ref().and_then(|number| number.parse::<u32>().ok()));
    let (mut columns, mut key) = (Vec::new(), Vec::new());
    for [_, name, sql_type, base, not_null, generated, identity, collation, sequence, place] in
        rows.into_iter().map(texts)
    {
        key.extend(place.parse::<u32>().ok().map(|place| (place, name.clone())));
        let class = class(&base);
        let role = match () {
            _ if !generated.is_empty() => Role::Generated,
            _ if !sequence.is_empty() && matches!(class, Class::Integer(_)) => {
                Role::Serial { sequence, always: identity == "a" }
            }
            _ => Role::Plain,
        };
        let collation = Some(collation).filter(|name| !name.is_empty());
        columns.push(Column { name, class, sql_type, collation, nullable: not_null == "f", role });
    }
    key.sort();
    let table = Table {
        sql: DIALECT.qualified(&schema, &name),
        schema,
        name,
        columns,
        primary_key: key.into_iter().map(|(_, name)| name).collect(),
        unfit: (!matches!(&*kind, "r" | "p"))
            .then(|| "it is a view or a foreign table, and only tables can be loaded".into()),
    };
    Ok((default_schema, Some(table)))
}

pub(super) fn describe(
    connection: &mut dyn Connection,
    columns: &[postgres::Column],
) -> Result<Vec<Column>> {
    let describe = |column: &postgres::Column| {
        let (oid, modifier) = (column.type_().oid(), column.type_modifier());
        let types = connection.query(&format!(
            "SELECT {TYPES} FROM (SELECT {oid}::oid AS atttypid, {modifier} AS atttypmod) a"
        ))?;
        let [sql_type, base] = texts(types.concat());
        Ok(Column::new(column.name(), class(&base), sql_type))
    };
    columns.iter().map(describe).collect()
}

pub(super) fn foreign_keys(
    connection: &mut dyn Connection,
    table: &Table,
) -> Result<Vec<ForeignKey>> {
    // A partition's or an heir's rows are the table's, so its keys count as the table's too.
    let table = DIALECT.text(&table.sql);
    let named = |oid| {
        let oid = format!("CASE WHEN {oid} IN (TABLE family) THEN (TABLE root) ELSE {oid} END");
        format!(
            "(SELECT nspname FROM pg_class c, pg_namespace n WHERE c.oid = {oid} AND n.oid = relnamespace), (SELECT relname FROM pg_class WHERE oid = {oid})"
        )
    };
    let column = |table, number| {
        format!("(SELECT attname FROM pg_attribute WHERE attrelid = {table} AND attnum = {number})")
    };
    let rows = connection.query(&format!(
        "WITH RECURSIVE root AS (SELECT {table}::regclass::oid AS id),
            family AS (TABLE root UNION SELECT inhrelid FROM pg_inherits, family WHERE inhparent = id)
        SELECT k.oid, {}, {}, {}, {}, (confdeltype IN ('c', 'n', 'd'))::int
        FROM pg_constraint k, unnest(conkey, confkey) AS pair (child, parent)
        WHERE contype = 'f' AND (conrelid IN (TABLE family) OR confrelid IN (TABLE family)) ORDER BY k.oid",
        named("conrelid"),
        named("confrelid"),
        column("conrelid", "child"),
        column("confrelid", "parent")
    ))?;
    Ok(group_foreign_keys(DIALECT, rows))
}

fn class(base_type: &str) -> Class {
    let (name, rest) = base_type.split_once('(').unwrap_or((base_type, ")"));
    let (modifier, suffix) = rest.split_once(')').unwrap_or_default();
    match &*format!("{name}{suffix}") {
        "boolean" => Class::Boolean,
        "smallint" => Class::Integer(DataType::Int16),
        "integer" => Class::Integer(DataType::Int32),
        "bigint" => Class::Integer(DataType::Int64),
        "real" => Class::Float32,
        "double precision" => Class::Float64,
        "numeric" => match modifier
            .split_once(',')
            .map(|(precision, scale)| (precision.parse(), scale.parse()))
        {
            Some((Ok(precision @ ..=38), Ok(scale @ 0..))) if scale as u8 <= precision => {
                Class::Decimal(precision, scale)
            }
            _ => Class::Number,
        },
        "text" | "character varying" | "name" | "citext" => Class::Text,
        "character" | "bpchar" => Class::Padded,
        "jsonb" => Class::Json,
        "bit" | "bit varying" if modifier != "1" => Class::BitString,
        "bytea" => Class::Binary,
        "uuid" => Class::Uuid,
        "date" => Class::Date,
        "timestamp without time zone" => Class::Timestamp,
        "timestamp with time zone" => Class::Instant,
        "time without time zone" => Class::Time,
        _ => Class::Other,
    }
}
