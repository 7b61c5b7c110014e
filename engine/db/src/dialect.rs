//! The only place where names and values become SQL text.

use crate::datum::Datum;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Postgres,
    MySql,
    Sqlite,
}

impl Dialect {
    pub fn name(self) -> &'static str {
        ["postgresql", "mysql", "sqlite"][self as usize]
    }

    pub fn quote(self, name: &str) -> String {
        match self {
            // SQLite would take an unknown name in double quotes for a string.
            Dialect::MySql | Dialect::Sqlite => format!("`{}`", name.replace('`', "``")),
            Dialect::Postgres => format!("\"{}\"", name.replace('"', "\"\"")),
        }
    }

    pub fn qualified(self, schema: &str, name: &str) -> String {
        format!("{}.{}", self.quote(schema), self.quote(name))
    }

    /// INSERT statements of a modest size for rows that are given column by column.
    pub fn inserts(self, table: &str, columns: &[Vec<Datum<'_>>]) -> Vec<String> {
        const STATEMENT_BYTES: usize = 256 << 10;
        let mut statements: Vec<String> = Vec::new();
        for row in 0..columns.first().map_or(0, Vec::len) {
            let values = columns
                .iter()
                .map(|column| self.literal(&column[row]))
                .collect::<Vec<_>>()
                .join(", ");
            match statements.last_mut().filter(|open| open.len() + values.len() < STATEMENT_BYTES) {
                Some(open) => *open += &format!(",\n  ({values})"),
                None => statements.push(format!("INSERT INTO {table} VALUES\n  ({values})")),
            }
        }
        statements
    }

    /// The quoted names, each after `prefix`, with commas between.
    pub fn list<'a>(self, prefix: &str, names: impl IntoIterator<Item = &'a String>) -> String {
        names
            .into_iter()
            .map(|name| format!("{prefix}{}", self.quote(name)))
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// A literal that means the same under every setting, and has no control character in it.
    pub fn literal(self, datum: &Datum<'_>) -> String {
        match (self, datum) {
            (_, Datum::Null) => "NULL".into(),
            (Dialect::Sqlite, Datum::Real(real)) if real.is_infinite() => {
                format!("{}9e999", if *real < 0.0 { "-" } else { "" })
            }
            // PostgreSQL fits a quoted literal to any column, but a bare number only to some.
            (Dialect::Postgres, Datum::Integer(integer)) => format!("'{integer}'"),
            (_, Datum::Integer(integer)) => integer.to_string(),
            (Dialect::Postgres, Datum::Real(real)) => format!("'{real:e}'"),
            (_, Datum::Real(real)) => format!("{real:e}"),
            (Dialect::Postgres, Datum::Blob(bytes)) => {
                format!("decode('{}', 'hex')", hex::encode(bytes))
            }
            (_, Datum::Blob(bytes)) => format!("X'{}'", hex::encode(bytes)),
            (_, Datum::Text(text)) => self.text(text),
        }
    }

    pub fn text(self, text: &str) -> String {
        let needs_escape = |character: char| character == '\\' || character.is_control();
        match self {
            _ if !text.contains(needs_escape) => format!("'{}'", text.replace('\'', "''")),
            Dialect::MySql => format!("_utf8mb4 X'{}'", hex::encode(text)),
            Dialect::Sqlite => {
                let pieces = text.split_inclusive(char::is_control).map(|piece| {
                    match piece.chars().next_back() {
                        Some(last) if last.is_control() => {
                            format!(
                                "'{}' || char({})",
                                piece[..piece.len() - last.len_utf8()].replace('\'', "''"),
                                u32::from(last)
                            )
                        }
                        _ => format!("'{}'", piece.replace('\'', "''")),
                    }
                });
                joined(&pieces.collect::<Vec<_>>())
            }
            Dialect::Postgres => {
                let escaped = text.chars().map(|character| match character {
                    '\'' => "''".into(),
                    _ if needs_escape(character) => format!("\\u{:04x}", u32::from(character)),
                    _ => character.to_string(),
                });
                format!("E'{}'", escaped.collect::<String>())
            }
        }
    }

    /// Equality in which NULL equals NULL, in a form that the server can hash or look up.
    pub fn same(self, left: &str, right: &str) -> String {
        match self {
            Dialect::Postgres => format!("ARRAY[{left}] = ARRAY[{right}]"),
            Dialect::MySql => format!("{left} <=> {right}"),
            Dialect::Sqlite => format!("{left} IS {right}"),
        }
    }
}

/// Concatenates as a balanced tree, because SQLite limits the depth of an expression.
fn joined(pieces: &[String]) -> String {
    match pieces {
        [only] => only.clone(),
        _ => {
            let (front, back) = pieces.split_at(pieces.len() / 2);
            format!("({} || {})", joined(front), joined(back))
        }
    }
}
