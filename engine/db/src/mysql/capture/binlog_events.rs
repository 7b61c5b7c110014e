//! What a binlog's events do to tables. It needs no server, so that it can be fuzzed.

use std::collections::HashMap;
use std::sync::LazyLock;

use mysql::binlog::events::{Event, EventData, QueryEvent, RowsEventData, TableMapEvent};
use mysql::binlog::row::BinlogRow;
use mysql::binlog::value::BinlogValue;
use regex::Regex;
use tabdelta_core::catch_panic;

/// Events that change no row: a stop, a rotation, a statement's variables, a file's format, a commit,
/// heartbeats, a statement's text, GTIDs, a view change and a prepare; then MariaDB's of those kinds,
/// and its start of encryption.
const HARMLESS: [u8; 23] =
    [3, 4, 5, 13, 14, 15, 16, 27, 28, 29, 33, 34, 35, 36, 37, 38, 41, 42, 160, 161, 162, 163, 164];

/// A statement's first word, and its second.
static OPENING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)^(?:\s|/\*[^!M].*?\*/|(?:#|-- )[^\n]*\n)*(\w*)\s*(\w*)").unwrap()
});

pub const STATEMENT: &str = "the binlog has a statement that may have changed the source's table";

/// A row's values by their column. An image may leave out some.
pub type Image = Vec<Option<BinlogValue<'static>>>;

/// A table's schema and name, in lower case. Whether names match in any case depends on the server,
/// and to match too many does no harm.
pub type TableKey = [String; 2];

pub fn table_key(schema: &str, name: &str) -> TableKey {
    [schema, name].map(str::to_lowercase)
}

/// What one event does.
pub enum Effect<'a> {
    Nothing,
    /// Each row of a wanted table before and after its change, or `None` if they can't be read.
    Rows(&'a TableKey, Option<Vec<[Option<Image>; 2]>>),
    /// It may have changed the tables that it names. Both are in lower case.
    Definition {
        sql: String,
        default_schema: String,
    },
    /// It may have changed any table, for this reason.
    Anything(&'static str),
}

/// The layouts of the wanted tables, which the events before their rows give.
#[derive(Default)]
pub struct Decoder {
    maps: HashMap<u64, (TableKey, TableMapEvent<'static>)>,
}

impl Decoder {
    pub fn decode(&mut self, event: &Event, is_wanted: impl Fn(&TableKey) -> bool) -> Effect<'_> {
        if HARMLESS.contains(&event.header().event_type_raw()) {
            return Effect::Nothing;
        }
        let maps = &mut self.maps;
        let effect = catch_panic(move || {
            Some(match event.read_data().ok()?? {
                EventData::QueryEvent(statement) => of_statement(&statement)?,
                EventData::TableMapEvent(map) => {
                    let table = table_key(&map.database_name(), &map.table_name());
                    match is_wanted(&table) {
                        true => maps.insert(map.table_id(), (table, map.into_owned())),
                        false => maps.remove(&map.table_id()),
                    };
                    Effect::Nothing
                }
                EventData::RowsEvent(rows) => match { maps }.get(&rows.table_id()) {
                    Some((table, map)) => {
                        Effect::Rows(table, catch_panic(|| images(&rows, map)).ok().flatten())
                    }
                    None => Effect::Nothing,
                },
                _ => return None,
            })
        });
        let unreadable = Effect::Anything(
            "the binlog has an event that can't be read, such as a compressed one",
        );
        effect.ok().flatten().unwrap_or(unreadable)
    }
}

fn of_statement(statement: &QueryEvent<'_>) -> Option<Effect<'static>> {
    let sql = statement.query().to_lowercase();
    Some(match OPENING.captures(&sql)?.extract().1 {
        // Its rows were logged when it was prepared, perhaps before this run's start.
        ["xa", "commit"] => Effect::Anything("an XA transaction has committed"),
        [
            "begin" | "commit" | "rollback" | "savepoint" | "xa" | "grant" | "revoke" | "flush"
            | "analyze",
            _,
        ]
        | ["set", "password" | "default"] => Effect::Nothing,
        ["create" | "drop" | "alter" | "rename" | "truncate" | "optimize" | "repair", _] => {
            Effect::Definition { default_schema: statement.schema().to_lowercase(), sql }
        }
        _ => Effect::Anything(STATEMENT),
    })
}

fn images(rows: &RowsEventData<'_>, map: &TableMapEvent<'_>) -> Option<Vec<[Option<Image>; 2]>> {
    let [old_columns, new_columns]: [Vec<bool>; 2] =
        [rows.columns_before_image(), rows.columns_after_image()].map(|present| {
            present.map_or(Vec::new(), |present| present.iter().by_vals().collect())
        });
    // Rows without columns take no bytes, so there would be no end to them.
    if !old_columns.contains(&true) && !new_columns.contains(&true) {
        return None;
    }
    let image = |row: BinlogRow, present: &[bool]| {
        let mut values = row.unwrap().into_iter();
        present.iter().map(|&is_present| if is_present { values.next() } else { None }).collect()
    };
    let pair = |(old, new): (Option<BinlogRow>, Option<BinlogRow>)| {
        [old.map(|row| image(row, &old_columns)), new.map(|row| image(row, &new_columns))]
    };
    rows.rows(map).map(|found| found.ok().map(pair)).collect()
}
