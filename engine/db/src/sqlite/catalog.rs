//! What SQLite says about its tables.

use arrow_schema::DataType;

use super::{DIALECT, Sqlite};
use crate::address::TableName;
use crate::column::{Class, Column, Role};
use crate::connection::{Connection, ForeignKey, Table, choose_table, group_foreign_keys, texts};
use crate::error::Result;

pub(super) fn find_table(sqlite: &mut Sqlite, typed: &TableName) -> Result<Option<Table>> {
    let found = sqlite.query(
        "SELECT schema, name, type, strict, wr FROM pragma_table_list WHERE schema = 'main'",
    )?;
    let Some([schema, name, kind, strict, without_rowid]) = choose_table(found, typed)?.map(texts)
    else {
        return Ok(None);
    };
    let rows = sqlite.query(&format!("SELECT name, type, \"notnull\", pk, hidden FROM pragma_table_xinfo({}, 'main') WHERE hidden <> 1", DIALECT.text(&name)))?;
    let rows: Vec<[String; 5]> = rows.into_iter().map(texts).collect();
    let mut key: Vec<(u32, &String)> = rows
        .iter()
        .filter_map(|row| Some((row[3].parse().ok().filter(|&place| place > 0)?, &row[0])))
        .collect();
    key.sort();
    let mut columns = Vec::new();
    for [column_name, declared, not_null, place, hidden] in &rows {
        let collation = sqlite
            .connection
            .column_metadata(Some("main"), name.as_str(), column_name.as_str())
            .ok()
            .and_then(|metadata| metadata.1);
        // NULL in the rowid's alias would become the next number.
        let is_rowid =
            key.len() == 1 && without_rowid == "0" && declared.eq_ignore_ascii_case("integer");
        columns.push(Column {
            collation: collation
                .map(|name| name.to_string_lossy())
                .filter(|name| name != "BINARY")
                .map(|name| DIALECT.quote(&name)),
            nullable: not_null == "0" && !(place != "0" && is_rowid),
            role: if hidden == "0" { Role::Plain } else { Role::Generated },
            ..column(
                column_name,
                if strict == "1" && declared.eq_ignore_ascii_case("any") { "" } else { declared },
            )
        });
    }
    Ok(Some(Table {
        sql: DIALECT.qualified(&schema, &name),
        primary_key: key.into_iter().map(|(_, name)| name.clone()).collect(),
        unfit: (kind != "table")
            .then(|| "it is a view or a virtual table, and only tables can be loaded".into()),
        schema,
        name,
        columns,
    }))
}

/// Classes follow SQLite's rules of affinity, and then the conventions of declared types.
pub(crate) fn column(name: &str, declared: &str) -> Column {
    let upper = declared.to_uppercase();
    let has = |words: &[&str]| words.iter().any(|word| upper.contains(word));
    let class = match () {
        _ if has(&["INT"]) => Class::Integer(DataType::Int64),
        _ if has(&["CHAR", "CLOB", "TEXT"]) => Class::Text,
        _ if upper.is_empty() => Class::Any,
        _ if has(&["BLOB"]) => Class::Binary,
        _ if has(&["REAL", "FLOA", "DOUB"]) => Class::Float64,
        _ if has(&["BOOL"]) => Class::Flag,
        _ if has(&["TIMESTAMPTZ", "WITH TIME ZONE"]) => Class::Instant,
        _ if has(&["DATETIME", "TIMESTAMP"]) => Class::Timestamp,
        _ if has(&["DATE"]) => Class::Date,
        _ if has(&["TIME"]) => Class::Time,
        _ if has(&["NUM", "DEC", "MONEY"]) => Class::Number,
        // SQLite turns 007 into 7 in a STRING or a UUID column too, where that is a loss.
        _ => Class::Other,
    };
    Column::new(name, class, declared)
}

pub(super) fn foreign_keys(
    connection: &mut dyn Connection,
    table: &Table,
) -> Result<Vec<ForeignKey>> {
    let rows = connection.query(&format!(
        "SELECT k.id, 'main', child.name, 'main', parent.name, k.\"from\",
            coalesce(k.\"to\", (SELECT name FROM pragma_table_info(parent.name) WHERE pk = k.seq + 1)),
            k.on_delete IN ('CASCADE', 'SET NULL', 'SET DEFAULT')
        FROM sqlite_schema child, pragma_foreign_key_list(child.name) k, sqlite_schema parent
        WHERE child.type = 'table' AND parent.type = 'table' AND parent.name = k.\"table\" COLLATE NOCASE
            AND {} IN (child.name, parent.name) ORDER BY child.name, k.id",
        DIALECT.text(&table.name)
    ))?;
    Ok(group_foreign_keys(DIALECT, rows))
}
