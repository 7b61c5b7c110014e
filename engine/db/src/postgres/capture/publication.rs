//! Our publications. Each has a slot of the same name, and a comment that lists the captures which
//! the two serve. One without a comment serves the capture that it is named after.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::capture::{Step, Watched, database_label};
use crate::connection::{Connection, texts};
use crate::postgres::BACKEND;
use crate::postgres::catalog::lineage;

pub(super) const OUR_NAMES: &str = "'^tabdelta_[0-9a-f]{16}$'";

/// The columns by which the log tells the rows of a table `c` apart.
pub(super) const IDENTITY: &str = "pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND (relreplident = 'f' OR attnum IN (\
    SELECT unnest((indkey::int2[])[0:indnkeyatts - 1]) FROM pg_index WHERE indrelid = c.oid AND indimmediate AND indisvalid \
    AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END))";

/// That the publication `p` has every kind of change, each under the table that it happened in.
pub(super) const HAS_ALL_CHANGES: &str = "pubinsert AND pubupdate AND pubdelete AND NOT pubviaroot";

/// That the row `r` of `pg_publication_rel` has all rows and columns. Older servers lack these fields.
pub(super) const IS_UNFILTERED: &str =
    "coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NULL";

/// That the server would refuse to update or delete the rows of a table `c`, if that were published.
pub(super) fn is_unwritable() -> String {
    format!(
        "(NOT EXISTS (SELECT FROM {IDENTITY}) OR current_setting('server_version_num')::int >= 180000 \
        AND EXISTS (SELECT FROM {IDENTITY} AND attgenerated <> ''))"
    )
}

/// That the publication `p` serves the capture of this name.
pub(super) fn serves(name: &str) -> String {
    format!(
        "pubname ~ {OUR_NAMES} AND strpos(coalesce((SELECT description FROM pg_description
            WHERE objoid = p.oid AND classoid = 'pg_publication'::regclass), pubname), '{name}') > 0"
    )
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Member {
    /// The source's table, in SQL.
    pub table: String,
    /// The label of its target's database.
    pub database: String,
}

#[derive(Clone, Default)]
pub(super) struct Publication {
    pub name: String,
    /// By the names of their captures. Those whose tables are gone are left out.
    pub members: BTreeMap<String, Member>,
    exists: bool,
    comment: String,
    has_all_changes: bool,
    has_guard: bool,
    /// Each table, and whether all its rows and columns are published.
    tables: BTreeMap<String, bool>,
    pub slot: Slot,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Slot {
    #[default]
    Missing,
    Lost,
    Usable,
}

/// Whether the server has all that this method asks of it.
pub(super) fn is_supported(connection: &mut dyn Connection) -> Result<bool> {
    connection.any("(SELECT) t WHERE current_setting('server_version_num')::int >= 130000")
}

/// Those of this database, and an empty one for each slot or guard that has none.
pub(super) fn all(connection: &mut dyn Connection) -> Result<Vec<Publication>> {
    if !is_supported(connection)? {
        return Ok(Vec::new());
    }
    let rows = connection.query(&format!(
        "SELECT coalesce(pubname, slot_name, evtname), p.oid, obj_description(p.oid, 'pg_publication'), {HAS_ALL_CHANGES},
            evtenabled = 'A',
            (SELECT json_object_agg(format('%s.%I', relnamespace::regnamespace, relname), {IS_UNFILTERED})
                FROM pg_publication_rel r, pg_class c WHERE prpubid = p.oid AND c.oid = prrelid),
            CASE WHEN slot_name IS NOT NULL THEN coalesce(wal_status, 'lost') END
        FROM pg_publication p FULL JOIN (SELECT * FROM pg_replication_slots WHERE database = current_database()) s ON slot_name = pubname
            FULL JOIN pg_event_trigger ON evtname = coalesce(pubname, slot_name)
        WHERE coalesce(pubname, slot_name, evtname) ~ {OUR_NAMES} ORDER BY 1"
    ))?;
    let mut found = Vec::new();
    for [name, id, comment, has_all_changes, has_guard, tables, slot] in rows.into_iter().map(texts)
    {
        let tables: BTreeMap<String, bool> = serde_json::from_str(&tables).unwrap_or_default();
        let mut members: BTreeMap<String, Member> =
            serde_json::from_str(&comment).unwrap_or_else(|_| {
                let own = |table: &String| {
                    (name.clone(), Member { table: table.clone(), database: String::new() })
                };
                tables.keys().take(1).map(own).collect()
            });
        let names = serde_json::json!(Vec::from_iter(members.values().map(|member| &member.table)));
        let gone = connection.query(&format!(
            "SELECT name FROM json_array_elements_text({}) name WHERE NOT EXISTS (SELECT FROM pg_class
                WHERE relname = (parse_ident(name))[2]::name AND relnamespace = to_regnamespace(quote_ident((parse_ident(name))[1])))",
            BACKEND.text(&names.to_string())
        ))?;
        let gone = gone.concat();
        members.retain(|_, member| !gone.contains(&Some(member.table.clone())));
        found.push(Publication {
            name,
            members,
            exists: !id.is_empty(),
            comment,
            has_all_changes: has_all_changes == "t",
            has_guard: has_guard == "t",
            tables,
            slot: match &*slot {
                "" => Slot::Missing,
                "lost" => Slot::Lost,
                _ => Slot::Usable,
            },
        });
    }
    Ok(found)
}

/// The steps of a change to several publications. A slot can't decode what was written before its
/// publication was made, so the slots come last.
#[derive(Default)]
struct Changes {
    definitions: Vec<String>,
    /// Transactions of their own, each of which holds up one table's writers.
    additions: Vec<Step>,
    slots: Vec<String>,
}

impl Changes {
    fn steps(self) -> Vec<Step> {
        [Step::Together(self.definitions)]
            .into_iter()
            .chain(self.additions)
            .chain(self.slots.into_iter().map(Step::Alone))
            .collect()
    }
}

impl Publication {
    fn needs_new_slot(&self) -> bool {
        !self.exists || !self.has_all_changes || self.slot != Slot::Usable
    }

    /// Makes its tables and comment those of its members. It adds only the tables of the captures `added`.
    fn settle(
        &self,
        added: &[&Watched],
        connection: &mut dyn Connection,
        changes: &mut Changes,
    ) -> Result<()> {
        let (name, mut wanted, mut missing) = (&self.name, BTreeSet::new(), BTreeSet::new());
        for (capture, member) in &self.members {
            let tables = lineage(connection, &member.table)?;
            if added.iter().any(|watched| watched.name == *capture) {
                missing.extend(
                    tables.iter().filter(|table| self.tables.get(*table) != Some(&true)).cloned(),
                );
            }
            wanted.extend(tables);
        }
        let unwanted =
            self.tables.keys().filter(|table| !wanted.contains(*table) || missing.contains(*table));
        let definitions = &mut changes.definitions;
        definitions.extend(
            unwanted.map(|table| format!("ALTER PUBLICATION {name} DROP TABLE ONLY {table}")),
        );
        for table in missing {
            let adding = format!("ALTER PUBLICATION {name} ADD TABLE ONLY {table}");
            // What an open transaction has written so far would not be decoded. Making a slot waits
            // for such transactions by itself.
            match self.needs_new_slot() {
                true => definitions.push(adding),
                false => changes.additions.push(Step::Together(vec![
                    format!("LOCK TABLE {table} IN SHARE MODE"),
                    adding,
                ])),
            }
        }
        let comment = serde_json::to_string(&self.members)?;
        if comment != self.comment {
            definitions
                .push(format!("COMMENT ON PUBLICATION {name} IS {}", BACKEND.text(&comment)));
        }
        Ok(())
    }

    /// Takes out the captures of these names, and goes itself if that leaves none.
    fn without(
        mut self,
        names: &[String],
        connection: &mut dyn Connection,
        changes: &mut Changes,
    ) -> Result<()> {
        let (name, before) = (self.name.clone(), self.members.len());
        // A capture whose table is gone is still in the comment.
        let is_named =
            names.iter().any(|own| self.comment.contains(own) || before == 0 && *own == name);
        self.members.retain(|capture, _| !names.contains(capture));
        if !is_named && self.members.len() == before {
            return Ok(());
        } else if !self.members.is_empty() {
            return self.settle(&[], connection, changes);
        }
        changes.definitions.extend(self.guard_removal(connection)?);
        changes.definitions.extend(self.exists.then(|| format!("DROP PUBLICATION {name}")));
        changes.slots.extend(
            (self.slot != Slot::Missing)
                .then(|| format!("SELECT pg_drop_replication_slot('{name}')")),
        );
        Ok(())
    }

    /// Only a superuser can remove it, and without its publication it does nothing.
    fn guard_removal(&self, connection: &mut dyn Connection) -> Result<Option<String>> {
        let guard = format!(
            "SELECT oid::regprocedure FROM pg_proc WHERE proname = 'tabdelta_guard_{}' AND pg_has_role(proowner, 'USAGE')",
            self.hash()
        );
        Ok(connection.value(&guard)?.map(|function| format!("DROP FUNCTION {function} CASCADE")))
    }

    fn hash(&self) -> &str {
        self.name.trim_start_matches("tabdelta_")
    }

    /// An event trigger that takes a table out as it loses its replica identity, since the server
    /// would refuse the application's updates and deletes from then on.
    fn guard(&self, schema: &str) -> [String; 3] {
        let (name, function) =
            (&self.name, BACKEND.qualified(schema, &format!("tabdelta_guard_{}", self.hash())));
        let body = format!(
            "DECLARE unfit text; BEGIN \
            IF (SELECT bool_and(schema_name IS NOT DISTINCT FROM 'pg_temp') FROM pg_event_trigger_ddl_commands()) THEN RETURN; END IF; \
            WITH RECURSIVE family (root, id) AS (\
                SELECT prrelid, prrelid FROM pg_publication p, pg_publication_rel WHERE p.oid = prpubid AND pubname = '{name}' \
                UNION SELECT root, inhrelid FROM family, pg_inherits, pg_class WHERE inhparent = id AND oid = inhrelid AND relispartition) \
            SELECT string_agg(DISTINCT 'ONLY ' || root::regclass, ', ') INTO unfit FROM family, pg_class c WHERE c.oid = id AND relkind = 'r' AND {}; \
            IF unfit IS NOT NULL THEN EXECUTE 'ALTER PUBLICATION {name} DROP TABLE ' || unfit; END IF; \
            EXCEPTION WHEN OTHERS THEN RAISE WARNING 'tabdelta could not unpublish a table: %', SQLERRM; END",
            is_unwritable()
        );
        [
            format!(
                "CREATE FUNCTION {function}() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS {}",
                BACKEND.text(&body)
            ),
            format!("CREATE EVENT TRIGGER {name} ON ddl_command_end EXECUTE FUNCTION {function}()"),
            format!("ALTER EVENT TRIGGER {name} ENABLE ALWAYS"),
        ]
    }
}

/// Has one publication serve all these: the one that serves most of them already, or a new one.
pub(super) fn creation(tables: &[&Watched], connection: &mut dyn Connection) -> Result<Vec<Step>> {
    let (mut others, mut changes) = (all(connection)?, Changes::default());
    let names: Vec<String> = tables.iter().map(|watched| watched.name.clone()).collect();
    let claim = |one: &Publication| {
        let served = names.iter().filter(|name| one.members.contains_key(*name)).count();
        (served > 0 || one.name == names[0]).then_some((one.slot == Slot::Usable, served))
    };
    let best = (0..others.len()).filter_map(|at| Some((claim(&others[at])?, at))).max();
    let mut chosen = best
        .map_or(Publication { name: names[0].clone(), ..Publication::default() }, |(_, at)| {
            others.remove(at)
        });
    let name = chosen.name.clone();
    others.into_iter().try_for_each(|other| other.without(&names, connection, &mut changes))?;
    if !chosen.exists {
        changes.definitions.push(format!("CREATE PUBLICATION {name}"));
    } else if !chosen.has_all_changes {
        changes.definitions.push(format!(
            "ALTER PUBLICATION {name} SET (publish = 'insert, update, delete, truncate', publish_via_partition_root = false)"
        ));
    }
    chosen.members.extend(tables.iter().map(|watched| {
        (
            watched.name.clone(),
            Member { table: watched.table.sql.clone(), database: database_label(&watched.pair.to) },
        )
    }));
    chosen.settle(tables, connection, &mut changes)?;
    if !chosen.has_guard && connection.value("SHOW is_superuser")?.as_deref() == Some("on") {
        changes.definitions.extend(chosen.guard_removal(connection)?);
        changes.definitions.extend(chosen.guard(&tables[0].table.schema));
    }
    if chosen.needs_new_slot() {
        changes.slots.extend(
            (chosen.slot != Slot::Missing)
                .then(|| format!("SELECT pg_drop_replication_slot('{name}')")),
        );
        changes
            .slots
            .push(format!("SELECT pg_create_logical_replication_slot('{name}', 'pgoutput')"));
    }
    Ok(changes.steps())
}

pub(super) fn removal(names: &[String], connection: &mut dyn Connection) -> Result<Vec<Step>> {
    let mut changes = Changes::default();
    all(connection)?
        .into_iter()
        .try_for_each(|one| one.without(names, connection, &mut changes))?;
    // A slot is the greater burden, so it goes even if the rest then can't.
    let mut steps = changes.steps();
    steps.rotate_left(1);
    Ok(steps)
}
