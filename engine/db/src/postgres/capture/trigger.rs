//! One trigger on the table and on each of its heirs, and the function that notes their keys.

use crate::Result;
use crate::capture::trigger::{ID, LOST, OPERATION, OUTDATED, change_table};
use crate::capture::{Triggers, Watched};
use crate::column::{Class, Column};
use crate::connection::{Connection, Row};
use crate::postgres::catalog::{family, lineage};
use crate::postgres::{BACKEND, Postgres};
use crate::syntax::joined;

/// The base type of every enum.
const ENUM: &str = "anyenum";

/// Whatever can fail after a change to the table happens in a block that catches errors. That block
/// writes nothing, so it takes no transaction id of its own for each row.
fn function_body(watched: &Watched) -> String {
    let (changes, key) = (change_table(watched), watched.key_list(""));
    let copy = |row: &str| {
        let each = watched
            .key
            .iter()
            .map(|column| format!("{row}_key.{0} := {row}.{0};", BACKEND.quote(&column.name)));
        format!("SELECT (NULL::{changes}).* INTO {row}_key; {}", joined(each, " "))
    };
    let note = |row: &str| {
        let values = watched.key_list(&format!("{row}_key."));
        format!("INSERT INTO {changes} ({OPERATION}, {key}) VALUES (left(TG_OP, 1), {values});")
    };
    let [old, new] =
        ["old_key.", "new_key."].map(|row| format!("ROW({})::text", watched.key_list(row)));
    let schema = BACKEND.text(&BACKEND.quote(&watched.table.schema));
    // Sessions keep their plans for the key's old types until the function is made again.
    let types = xxhash_rust::xxh3::xxh3_64(
        joined(watched.key.iter().map(|column| column.sql_type.clone()), " ").as_bytes(),
    );
    [
        &format!("DECLARE old_key record; new_key record; is_new boolean := TG_OP = 'INSERT'; /* types {types:x} */ BEGIN"),
        // The change table may have gone, or gone to another owner.
        &format!("IF has_schema_privilege(to_regnamespace({schema})::oid, 'USAGE') IS NOT TRUE THEN RETURN NULL; END IF;"),
        &format!("IF has_table_privilege(to_regclass({})::oid, 'INSERT') IS NOT TRUE THEN RETURN NULL; END IF;", BACKEND.text(&changes)),
        &format!("BEGIN IF TG_OP <> 'INSERT' THEN {} END IF;", copy("old")),
        &format!("IF TG_OP <> 'DELETE' THEN {} END IF;", copy("new")),
        &format!("IF TG_OP = 'UPDATE' THEN is_new := {old} <> {new}; END IF;"),
        &format!("EXCEPTION WHEN OTHERS THEN INSERT INTO {changes} ({OPERATION}) VALUES ({LOST}); RETURN NULL; END;"),
        &format!("IF TG_OP <> 'INSERT' THEN {} END IF;", note("old")),
        &format!("IF is_new THEN {} END IF;", note("new")),
        "RETURN NULL; END",
    ]
    .join(" ")
}

impl Triggers for Postgres {
    /// A sequence would change what `lastval()` tells the application.
    fn numbering(&self) -> &'static str {
        "bigint NOT NULL DEFAULT txid_current()"
    }

    /// A domain, an enum or a collation there would keep the application from changing or dropping it.
    fn roomy(&self, column: &Column) -> Column {
        let sql_type = match column.class {
            Class::Integer(_) => "bigint",
            _ if column.base_type == ENUM || column.base_type.starts_with("character varying") => {
                "text"
            }
            _ => &column.base_type,
        };
        Column { sql_type: sql_type.into(), collation: None, ..column.clone() }
    }

    fn restored(&self, column: &Column, value: String) -> String {
        if column.base_type == ENUM { format!("{value}::{}", column.sql_type) } else { value }
    }

    fn creation(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<Vec<String>> {
        let (name, changes) = (&watched.name, change_table(watched));
        let mut statements = vec![
            format!("CREATE INDEX ON {changes} ({ID})"),
            // Without an identity, a publication of all tables would keep its entries from being deleted.
            format!("ALTER TABLE {changes} REPLICA IDENTITY FULL"),
            // Those who write the table need no rights on the change table.
            format!(
                "CREATE FUNCTION {changes}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS {}",
                BACKEND.text(&function_body(watched))
            ),
            format!("REVOKE ALL ON FUNCTION {changes}() FROM PUBLIC"),
        ];
        for table in lineage(connection, &watched.table.sql)? {
            statements.push(format!(
                "CREATE TRIGGER {name} AFTER INSERT OR UPDATE OR DELETE ON {table} FOR EACH ROW EXECUTE FUNCTION {changes}()"
            ));
            statements.push(format!("ALTER TABLE {table} ENABLE ALWAYS TRIGGER {name}"));
        }
        Ok(statements)
    }

    fn removal(&self, connection: &mut dyn Connection, _: &str, name: &str) -> Result<Vec<String>> {
        // The function stays behind if its table moves to another schema.
        let functions = connection
            .query(&format!("SELECT oid::regprocedure FROM pg_proc WHERE proname = '{name}'"))?;
        Ok(functions
            .concat()
            .into_iter()
            .flatten()
            .map(|function| format!("DROP FUNCTION {function} CASCADE"))
            .collect())
    }

    /// One that is only enabled does not fire for a replica's writer.
    fn are_complete(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<bool> {
        /// After each row's insert, update and delete.
        const EVENTS: u8 = 29;
        Ok(!connection.any(&format!(
            "({} SELECT FROM family WHERE NOT EXISTS (SELECT FROM pg_trigger, pg_proc f WHERE tgrelid = id AND tgname = '{}'
                AND tgenabled = 'A' AND tgtype = {EVENTS} AND tgqual IS NULL AND tgattr = '' AND f.oid = tgfoid AND f.oid = to_regproc({changes})
                AND has_schema_privilege(proowner, pronamespace, 'USAGE') AND has_table_privilege(proowner, {changes}, 'INSERT'))) bare",
            family(&watched.table),
            watched.name,
            changes = BACKEND.text(&change_table(watched))
        ))?)
    }

    fn hazard(
        &self,
        watched: &Watched,
        connection: &mut dyn Connection,
    ) -> Result<Option<&'static str>> {
        let body = connection
            .value(&format!("SELECT prosrc FROM pg_proc WHERE proname = '{}'", watched.name))?;
        Ok((body != Some(function_body(watched))).then_some(OUTDATED))
    }

    fn list(&self, connection: &mut dyn Connection) -> Result<Vec<Row>> {
        connection.query(
            "SELECT tgname, nspname, relname FROM pg_trigger, pg_class c, pg_namespace n
            WHERE c.oid = tgrelid AND n.oid = relnamespace AND tgname ~ '^tabdelta_' ORDER BY c.oid",
        )
    }
}
