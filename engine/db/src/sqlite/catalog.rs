//! What SQLite says about its tables.

use std::sync::LazyLock;

use regex::Regex;
use tabdelta_load::Setback;

use super::session::Session;
use super::{BACKEND, types};
use crate::Result;
use crate::catalog::{ForeignKey, Relation, Surroundings, UniqueKey};
use crate::column::{Column, Role};
use crate::connection::{Connection, texts};

/// A quoted name or text, a comment, or any other character.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/|."#).unwrap()
});

static CONFLICT_CLAUSE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)\bCONFLICT\s+(REPLACE|IGNORE)\b").unwrap());

static GENERATION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?i)\sAS\s*\(").unwrap());

static DIRECTION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?i)\s(ASC|DESC)\s*$").unwrap());

fn definition(connection: &mut dyn Connection, name: &str) -> Result<String> {
    let asked = format!(
        "SELECT sql FROM sqlite_schema WHERE name = {} AND type <> 'trigger'",
        BACKEND.text(name)
    );
    Ok(connection.value(&asked)?.unwrap_or_default())
}

pub(super) fn table(session: &mut Session, name: &str) -> Result<Relation> {
    let (literal, sql) = (BACKEND.text(name), definition(session, name)?);
    let found = session.query(&format!(
        "SELECT type, strict, wr FROM pragma_table_list({literal}) WHERE schema = 'main'"
    ))?;
    let [kind, strict, without_rowid] =
        texts(found.into_iter().next().ok_or(Setback::Changed("it was dropped or renamed"))?);
    let rows = session.query(&format!(
        "SELECT name, type, \"notnull\", pk, hidden, dflt_value FROM pragma_table_xinfo({literal}, 'main') WHERE hidden <> 1"
    ))?;
    let rows: Vec<[String; 6]> = rows.into_iter().map(texts).collect();
    let place =
        |row: &[String; 6]| Some((row[3].parse().ok().filter(|&place| place > 0)?, row[0].clone()));
    let mut key: Vec<(u32, String)> = rows.iter().filter_map(place).collect();
    key.sort();
    let written = split_parentheses(&sql).0;
    let formula = |at: usize| {
        let column = written.get(at)?;
        split_parentheses(&column[GENERATION.find(column)?.start()..]).0.pop()
    };
    let column =
        |(at, [own_name, declared, not_null, place, hidden, default]): (usize, [String; 6])| {
            let metadata =
                session.connection.column_metadata(Some("main"), name, own_name.as_str());
            let collation =
                metadata.ok().and_then(|metadata| metadata.1).map(|name| name.to_string_lossy());
            // NULL in the rowid's alias would become the next number.
            let is_rowid = place != "0"
                && key.len() == 1
                && without_rowid == "0"
                && declared.eq_ignore_ascii_case("integer");
            let comment = sql.split_once(&format!("{} /* ", BACKEND.quote(&own_name)));
            let is_any = strict == "1" && declared.eq_ignore_ascii_case("any");
            Column {
                collation: collation
                    .filter(|name| name != "BINARY")
                    .map(|name| BACKEND.quote(&name)),
                nullable: not_null == "0" && !is_rowid,
                role: if hidden == "0" { Role::Plain } else { Role::Generated },
                default: if hidden == "0" { default } else { formula(at).unwrap_or_default() },
                comment: comment
                    .and_then(|(_, rest)| rest.split(" */").next())
                    .unwrap_or_default()
                    .into(),
                ..types::column(&own_name, if is_any { "" } else { &declared })
            }
        };
    Ok(Relation {
        columns: rows.into_iter().enumerate().map(column).collect(),
        primary_key: key.into_iter().map(|(_, name)| name).collect(),
        unfit: (kind != "table")
            .then(|| "it is a view or a virtual table, and only tables can be loaded".into()),
        ..Relation::named(BACKEND, "main", name)
    })
}

pub(super) fn surroundings(
    connection: &mut dyn Connection,
    table: &Relation,
) -> Result<Surroundings> {
    const ACTIONS: &str = "IN ('CASCADE', 'SET NULL', 'SET DEFAULT')";
    let name = BACKEND.text(&table.name);
    // A key may spell its columns in another case than their tables do.
    let foreign_keys = connection.query(&format!(
        "SELECT k.id, 'main', child.name, 'main', parent.name, k.\"from\", referred.name, k.on_delete {ACTIONS}, k.on_update {ACTIONS}
        FROM sqlite_schema child, pragma_foreign_key_list(child.name) k, sqlite_schema parent, pragma_table_xinfo(parent.name) referred
        WHERE child.type = 'table' AND parent.type = 'table' AND parent.name = k.\"table\" COLLATE NOCASE
            AND coalesce(referred.name = k.\"to\" COLLATE NOCASE, referred.pk = k.seq + 1)
            AND {name} IN (child.name, parent.name) ORDER BY child.name, k.id, k.seq"
    ))?;
    let indexes = connection
        .query(&format!("SELECT name FROM pragma_index_list({name}) WHERE \"unique\""))?;
    let indexes = indexes.into_iter().map(texts).map(|[index]| unique_key(connection, &index));
    let mut unique_keys = indexes.collect::<Result<Vec<_>>>()?;
    // The rowid's alias has no index.
    let parts: Vec<String> = table.primary_key.iter().map(|name| BACKEND.quote(name)).collect();
    unique_keys.extend((parts.len() == 1).then_some(UniqueKey {
        parts,
        predicate: None,
        nulls_are_distinct: true,
    }));
    let has_conflict_clause = CONFLICT_CLAUSE.is_match(&definition(connection, &table.name)?);
    Ok(Surroundings {
        foreign_keys: ForeignKey::gather(BACKEND, foreign_keys),
        unique_keys,
        may_alter_rows: has_conflict_clause
            || connection.any(&format!(
                "sqlite_schema WHERE type = 'trigger' AND tbl_name = {name} COLLATE NOCASE"
            ))?,
        may_replace_rows: has_conflict_clause,
        ..Surroundings::default()
    })
}

fn unique_key(connection: &mut dyn Connection, index: &str) -> Result<UniqueKey> {
    let (written, predicate) = split_parentheses(&definition(connection, index)?);
    let parts = connection.query(&format!(
        "SELECT name, coll FROM pragma_index_xinfo({}) WHERE key",
        BACKEND.text(index)
    ))?;
    let part = |(at, [name, collation]): (usize, [String; 2])| {
        let value = match written.get(at).filter(|_| name.is_empty()) {
            Some(expression) => format!("({})", DIRECTION.replace(expression, "")),
            None => BACKEND.quote(&name),
        };
        if collation == "BINARY" {
            value
        } else {
            format!("{value} COLLATE {}", BACKEND.quote(&collation))
        }
    };
    let parts = parts.into_iter().map(texts).enumerate().map(part).collect();
    Ok(UniqueKey { parts, predicate, nulls_are_distinct: true })
}

/// The parts within the first parentheses, and any predicate after them. No pragma gives the
/// expressions of an index or of a generated column.
fn split_parentheses(sql: &str) -> (Vec<String>, Option<String>) {
    let (mut parts, mut depth) = (Vec::<String>::new(), 0);
    for token in TOKEN.find_iter(sql) {
        depth += i32::from(token.as_str() == "(") - i32::from(token.as_str() == ")");
        match (token.as_str(), depth, parts.last_mut()) {
            ("(" | ",", 1, _) => parts.push(String::new()),
            (")", 0, _) => {
                let rest = sql[token.end()..].trim_start();
                let predicate =
                    rest.split_at_checked(5).filter(|(word, _)| word.eq_ignore_ascii_case("where"));
                return (parts, predicate.map(|(_, predicate)| format!("{predicate}\n")));
            }
            (text, _, Some(part)) => *part += text,
            _ => {}
        }
    }
    (parts, None)
}
