//! How PostgreSQL tells which rows have moved.

mod decoding;
mod pgoutput;
mod publication;
mod slot;
mod trigger;

use super::catalog::family;
use super::{BACKEND, Postgres};
use crate::Result;
use crate::capture::{Capture, Cascades, Horizon, Log, Triggers, Watched, Watcher, time_literal};
use crate::catalog::Relation;
use crate::column::{Class, Column};
use crate::connection::{Connection, Row};

impl Watcher for Postgres {
    fn now(&self, connection: &mut dyn Connection) -> Result<f64> {
        Ok(connection
            .value("SELECT extract(epoch FROM clock_timestamp())")?
            .unwrap_or_default()
            .parse()?)
    }

    fn horizon(&self, connection: &mut dyn Connection) -> Result<Horizon> {
        let [oldest, is_hidden, is_prepared, is_standby] = connection.values(
            "SELECT extract(epoch FROM least(now(), min(xact_start))), bool_or(query = '<insufficient privilege>' OR state = 'disabled'),
                EXISTS (SELECT FROM pg_prepared_xacts WHERE database = current_database()), pg_is_in_recovery()
            FROM pg_stat_activity WHERE datname = current_database() AND usesysid IS NOT NULL",
        )?;
        Ok(Horizon(match () {
            _ if is_standby == "t" => {
                return Err(
                    "a standby can't see the primary's open transactions; capture from the primary"
                        .into(),
                );
            }
            _ if is_hidden == "t" => {
                Err("this user can't see every open transaction; grant it pg_read_all_stats")
            }
            _ if is_prepared == "t" => Err("a prepared transaction is waiting"),
            _ => Ok(oldest.parse()?),
        }))
    }

    fn latest(&self, column: &Column) -> String {
        format!("floor(extract(epoch FROM max(t.{})))", BACKEND.quote(&column.name))
    }

    fn compare_time(&self, column: &Column, operator: &str, seconds: i64) -> String {
        let offset = if column.class == Class::Instant { "+00" } else { "" };
        format!(
            "t.{} {operator} '{}{offset}'",
            BACKEND.quote(&column.name),
            time_literal(column, seconds)
        )
    }

    /// A truncation changes the file, and a catalog row's xmin changes whenever the row does.
    fn facts(
        &self,
        watched: &Watched,
        table: &Relation,
        connection: &mut dyn Connection,
    ) -> Result<Vec<Row>> {
        /// The types before this come with the server, and never change.
        const FIRST_OWN_TYPE: u32 = 16384;
        const OURS: &str = "= ANY (ARRAY(TABLE family))";
        let (name, changes) =
            (&watched.name, BACKEND.text(&crate::capture::trigger::change_table(watched)));
        let of_method = match watched.pair.method {
            // A trigger notes nothing while its change table has another name.
            Capture::Trigger => format!(
                "SELECT concat_ws(' ', t.oid, t.xmin, f.xmin) FROM pg_trigger t, pg_proc f WHERE f.oid = tgfoid AND tgrelid {OURS} AND tgname = '{name}'
                UNION ALL SELECT concat_ws(' ', t.oid, t.xmin, n.xmin) FROM pg_type t, pg_namespace n WHERE n.oid = typnamespace AND t.oid = to_regtype({changes})"
            ),
            Capture::Log => format!(
                "SELECT concat_ws(' ', r.oid, r.xmin, p.xmin) FROM pg_publication p, pg_publication_rel r WHERE p.oid = prpubid AND prrelid {OURS} AND {}
                UNION ALL SELECT concat_ws(' ', indexrelid, xmin) FROM pg_index WHERE indrelid {OURS} AND indisunique
                UNION ALL SELECT concat_ws(' ', oid, xmin) FROM pg_class WHERE oid {OURS} AND relreplident <> 'd'",
                publication::serves(name)
            ),
            // The application's own triggers may be what sets the times, or fills the log table.
            _ => format!(
                "SELECT concat_ws(' ', oid, xmin) FROM pg_trigger WHERE tgrelid {OURS} AND NOT tgisinternal
                UNION ALL SELECT concat_ws(' ', oid, xmin) FROM pg_rewrite WHERE ev_class {OURS}"
            ),
        };
        connection.query(&format!(
            "{}, types (id) AS (SELECT atttypid FROM pg_attribute WHERE attrelid {OURS} AND atttypid >= {FIRST_OWN_TYPE}
                UNION SELECT part FROM types, LATERAL (SELECT * FROM pg_type WHERE oid = id OFFSET 0) t, unnest(ARRAY[typelem, typbasetype]
                    || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid)
                    || ARRAY(SELECT rngsubtype FROM pg_range r WHERE id::text IN (rngtypid::text, to_jsonb(r) ->> 'rngmultitypid'))) part
                WHERE part >= {FIRST_OWN_TYPE})
            SELECT concat_ws(' ', oid, relfilenode, relnatts, relreplident) FROM pg_class WHERE oid {OURS}
            UNION ALL SELECT concat_ws(' ', inhrelid, xmin) FROM pg_inherits WHERE inhparent {OURS}
            UNION ALL SELECT concat_ws(' ', oid, enumlabel) FROM pg_enum WHERE enumtypid = ANY (ARRAY(TABLE types))
            UNION ALL SELECT concat_ws(' ', attrelid, attnum, atttypid) FROM pg_attribute
                WHERE attrelid = ANY (ARRAY(SELECT typrelid FROM pg_type WHERE oid = ANY (ARRAY(TABLE types))))
            UNION ALL SELECT d.oid::text FROM pg_attrdef d, pg_attribute WHERE (attrelid, attnum) = (adrelid, adnum) AND attgenerated <> '' AND adrelid {OURS}
            UNION ALL {of_method}",
            family(table)
        ))
    }

    fn cascades(&self, table: &Relation, connection: &mut dyn Connection) -> Result<Cascades> {
        connection.values(&format!(
            "{} SELECT bool_or(confdeltype = 'c'), bool_or(confdeltype IN ('n', 'd') OR confupdtype IN ('c', 'n', 'd'))
            FROM pg_constraint WHERE contype = 'f' AND conrelid IN (TABLE family)",
            family(table)
        )).map(Cascades::from_flags)
    }

    /// The planner's default would scan a cached table rather than use its key.
    fn expect_lookups(&self, connection: &mut dyn Connection) -> Result<()> {
        connection.execute("SET LOCAL random_page_cost = 1.1").map(drop)
    }

    fn names_span_databases(&self) -> bool {
        true
    }

    fn triggers(&self) -> &dyn Triggers {
        &Postgres
    }

    fn log(&self) -> Option<&dyn Log> {
        Some(&Postgres)
    }
}
