//! What PostgreSQL says about its tables.

use tabdelta_load::Setback;

use super::{BACKEND, types};
use crate::Result;
use crate::address::TableName;
use crate::catalog::{ForeignKey, Relation, Surroundings, UniqueKey, choose_table};
use crate::column::{Class, Column, Role};
use crate::connection::{Connection, Listing, texts};

/// For a row `a` with `atttypid` and `atttypmod`: its type, the type under any domains, and the
/// places of the database's currency.
const TYPES: &str = "format_type(a.atttypid, a.atttypmod), (
    WITH RECURSIVE base (id, modifier, depth) AS (
        SELECT a.atttypid, a.atttypmod, 0
        UNION ALL SELECT typbasetype, typtypmod, depth + 1 FROM base, pg_type WHERE oid = id AND typtype = 'd')
    SELECT CASE typtype WHEN 'e' THEN 'anyenum' ELSE format_type(id, modifier) END FROM base, pg_type WHERE oid = id ORDER BY depth DESC LIMIT 1),
    scale(0::money::numeric)";

fn typed_column(name: &str, [sql_type, base_type, money_scale]: [String; 3]) -> Column {
    let class = types::class(&base_type, money_scale.parse().unwrap_or(2));
    Column { base_type, ..Column::new(name, class, sql_type) }
}

/// A table, with its partitions and heirs, as `family (id)`.
pub(super) fn family(table: &Relation) -> String {
    format!(
        "WITH RECURSIVE family (id) AS (SELECT {}::regclass::oid UNION SELECT inhrelid FROM pg_inherits, family WHERE inhparent = id)",
        BACKEND.text(&table.sql)
    )
}

/// The full names of a table, if it exists, and of the heirs that are no partitions. A trigger or a
/// publication reaches a table's partitions by itself, but not those.
pub(super) fn lineage(connection: &mut dyn Connection, table: &str) -> Result<Vec<String>> {
    let names = connection.query(&format!(
        "WITH RECURSIVE family (id) AS (SELECT to_regclass({0})::oid UNION SELECT inhrelid FROM pg_inherits, family WHERE inhparent = id)
        SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM family, pg_class
        WHERE oid = id AND (NOT relispartition OR oid = to_regclass({0})) ORDER BY oid",
        BACKEND.text(table)
    ))?;
    Ok(names.concat().into_iter().flatten().collect())
}

pub(super) fn resolve(
    connection: &mut dyn Connection,
    typed: &TableName,
) -> Result<(String, Option<[String; 2]>)> {
    // The server's own folding of case depends on its locale, so it only narrows the choice.
    let like = |name: &str| {
        let pattern = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "%");
        format!("ILIKE '{pattern}'")
    };
    let mut search = |matches: &dyn Fn(&str) -> String| {
        let scope = typed.schema.as_deref().map(|schema| format!("nspname {}", matches(schema)));
        let mut found = connection.query(&format!(
            "SELECT coalesce(current_schema(), 'public'), NULL UNION ALL SELECT nspname, relname FROM pg_class c, pg_namespace n
            WHERE n.oid = relnamespace AND relkind IN ('r', 'p', 'v', 'm', 'f') AND relname {} AND {}",
            matches(&typed.name),
            scope.unwrap_or("pg_table_is_visible(c.oid)".into())
        ))?;
        let [default_schema] =
            texts(found.extract_if(.., |row| row[1].is_none()).flatten().collect());
        Ok((default_schema, choose_table(found, typed)?))
    };
    // An exact name wins, and an index finds that without a pass over every table.
    match search(&|name| format!("= {}", BACKEND.text(name))) {
        Ok((_, None)) => search(&like),
        found => found,
    }
}

pub(super) fn table(
    connection: &mut dyn Connection,
    schema: &str,
    name: &str,
    own_rows_only: bool,
) -> Result<Relation> {
    let rows = connection.query(&format!(
        "SELECT relkind, attname, {TYPES}, attnotnull OR (SELECT typnotnull FROM pg_type WHERE oid = atttypid),
            attgenerated, attidentity,
            (SELECT format('%s.%I', collnamespace::regnamespace, collname) FROM pg_collation WHERE oid = attcollation AND oid <> 100),
            coalesce(
                (SELECT objid::regclass FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'i'
                    AND refclassid = classid AND refobjid = attrelid AND refobjsubid = attnum LIMIT 1),
                (SELECT s.oid::regclass FROM pg_depend, pg_class s
                    WHERE classid = 'pg_attrdef'::regclass AND objid = d.oid AND refobjid = s.oid AND s.relkind = 'S' LIMIT 1)),
            (SELECT array_position(conkey, attnum) FROM pg_constraint WHERE conrelid = attrelid AND contype = 'p'),
            CASE WHEN atttypid IN (16, 1082, 1114, 1184) OR attgenerated <> '' THEN pg_get_expr(adbin, adrelid) END, col_description(attrelid, attnum)
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
            LEFT JOIN pg_attribute a ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
            LEFT JOIN pg_attrdef d ON adrelid = attrelid AND adnum = attnum
        WHERE nspname = {} AND relname = {} ORDER BY attnum",
        BACKEND.text(schema),
        BACKEND.text(name)
    ))?;
    let [kind] = texts(rows.first().ok_or(Setback::Changed("it was dropped or renamed"))?.clone());
    let (mut columns, mut key) = (Vec::new(), Vec::new());
    for row in rows.into_iter().filter(|row| row[1].is_some()) {
        let [
            _,
            name,
            sql_type,
            base,
            scale,
            not_null,
            generated,
            identity,
            collation,
            sequence,
            place,
            default,
            comment,
        ] = texts(row);
        key.extend(place.parse::<u32>().ok().map(|place| (place, name.clone())));
        let column = typed_column(&name, [sql_type, base, scale]);
        let role = match () {
            _ if !generated.is_empty() => Role::Generated,
            _ if !sequence.is_empty() && matches!(column.class, Class::Integer(_)) => {
                Role::Serial { sequence, always: identity == "a" }
            }
            _ => Role::Plain,
        };
        let collation = Some(collation).filter(|name| !name.is_empty());
        columns.push(Column {
            collation,
            nullable: not_null == "f",
            role,
            default,
            comment,
            ..column
        });
    }
    key.sort();
    let named = Relation::named(BACKEND, schema, name);
    Ok(Relation {
        rows: format!("{}{}", if own_rows_only && kind == "r" { "ONLY " } else { "" }, named.sql),
        columns,
        primary_key: key.into_iter().map(|(_, name)| name).collect(),
        unfit: (!matches!(&*kind, "r" | "p"))
            .then(|| "it is a view or a foreign table, and only tables can be loaded".into()),
        ..named
    })
}

pub(super) fn describe(
    connection: &mut dyn Connection,
    columns: &[postgres::Column],
) -> Result<Vec<Column>> {
    let describe = |column: &postgres::Column| {
        let (oid, modifier) = (column.type_().oid(), column.type_modifier());
        let asked = format!(
            "SELECT {TYPES} FROM (SELECT {oid}::oid AS atttypid, {modifier} AS atttypmod) a"
        );
        Ok(typed_column(column.name(), connection.values(&asked)?))
    };
    columns.iter().map(describe).collect()
}

/// A new column of a type, if the database has that.
pub(super) fn of_type(
    connection: &mut dyn Connection,
    name: &str,
    sql_type: &str,
) -> Result<Option<Column>> {
    // A type that does not parse is an error, which must not end the transaction.
    let asked = connection.query(&format!(
        "SAVEPOINT asking; SELECT {TYPES} FROM (SELECT to_regtype({})::oid AS atttypid, -1 AS atttypmod) a WHERE atttypid > 0",
        BACKEND.text(sql_type)
    ));
    connection.execute("ROLLBACK TO asking; RELEASE asking")?;
    Ok(asked.unwrap_or_default().pop().map(texts).map(|[bare, base, scale]| {
        // The catalog has dropped the length or the precision, unless those are a domain's.
        let base = if bare == base && sql_type.contains('(') { sql_type.into() } else { base };
        typed_column(name, [sql_type.into(), base, scale])
    }))
}

pub(super) fn list(connection: &mut dyn Connection, schema: Option<&str>) -> Result<Vec<Listing>> {
    let rows = connection.query(&format!(
        "WITH RECURSIVE listed AS (SELECT c.oid, relname FROM pg_class c, pg_namespace n
            WHERE n.oid = relnamespace AND relkind IN ('r', 'p') AND NOT relispartition AND lower(nspname::text) = lower({} COLLATE \"C\")),
        lineage (id, ancestor) AS (SELECT oid, oid FROM listed UNION SELECT id, inhparent FROM lineage, pg_inherits WHERE inhrelid = ancestor)
        SELECT heir.relname, other.relname FROM lineage, listed heir, listed other WHERE heir.oid = id AND other.oid = ancestor ORDER BY 1",
        schema.map_or("current_schema()::text".into(), |schema| BACKEND.text(schema))
    ))?;
    let rows: Vec<[String; 2]> = rows.into_iter().map(texts).collect();
    let table = |rows: &[[String; 2]]| {
        let ancestors = rows.iter().filter(|[heir, other]| heir != other);
        (rows[0][0].clone(), ancestors.map(|[_, other]| other.clone()).collect())
    };
    Ok(rows.chunk_by(|a, b| a[0] == b[0]).map(table).collect())
}

pub(super) fn reach(
    connection: &mut dyn Connection,
    table: &Relation,
    is_written: bool,
) -> Result<Option<Vec<String>>> {
    let members = connection.query(&format!(
        "{} SELECT CASE WHEN relkind IN ('r', 'p') AND NOT ({is_written} AND (relhasrules
            OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = id AND NOT tgisinternal)
            OR EXISTS (SELECT FROM pg_constraint WHERE confrelid = id AND NOT (confdeltype IN ('a', 'r') AND confupdtype IN ('a', 'r'))))) THEN id END
        FROM family, pg_class WHERE oid = id",
        family(table)
    ))?;
    Ok(members.into_iter().flatten().collect())
}

/// A partition's or an heir's rows are the table's, so its keys and triggers count as the table's too.
pub(super) fn surroundings(
    connection: &mut dyn Connection,
    table: &Relation,
) -> Result<Surroundings> {
    const FAMILY: &str = "ANY (ARRAY(TABLE family))";
    let (family, root) = (family(table), format!("{}::regclass", BACKEND.text(&table.sql)));
    let [may_alter_rows, stamp, partitioning, heirs] = connection.values(&format!(
        "{family} SELECT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = {FAMILY} AND NOT tgisinternal AND tgenabled <> 'D')
                OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = {FAMILY}),
            concat_ws(' ', (SELECT array_agg(ARRAY[oid, relfilenode] ORDER BY oid) FROM pg_class WHERE oid = {FAMILY}),
                (SELECT array_agg(ARRAY[attnum::text, attname::text] ORDER BY attnum) FROM pg_attribute WHERE attrelid = {root} AND attnum > 0),
                (SELECT array_agg(enumlabel ORDER BY oid) FROM pg_enum WHERE enumtypid IN (
                    SELECT unnest(ARRAY[t.oid, typelem, typbasetype]) FROM pg_type t, pg_attribute WHERE t.oid = atttypid AND attrelid = {root}))),
            (SELECT string_agg(pg_get_partkeydef(id), ' ' ORDER BY id) FROM family),
            (SELECT json_agg(oid::regclass::text ORDER BY oid) FROM pg_inherits, pg_class WHERE oid = inhrelid AND NOT relispartition AND inhparent = {root})"
    ))?;
    let named = |oid| {
        let oid = format!("CASE WHEN {oid} = {FAMILY} THEN {root}::oid ELSE {oid} END");
        format!(
            "(SELECT nspname FROM pg_class c, pg_namespace n WHERE c.oid = {oid} AND n.oid = relnamespace), (SELECT relname FROM pg_class WHERE oid = {oid})"
        )
    };
    let column = |table, number| {
        format!("(SELECT attname FROM pg_attribute WHERE attrelid = {table} AND attnum = {number})")
    };
    let foreign_keys = connection.query(&format!(
        "{family} SELECT k.oid, {}, {}, {}, {}, (confdeltype IN ('c', 'n', 'd'))::int, (confupdtype IN ('c', 'n', 'd'))::int
        FROM pg_constraint k, unnest(conkey, confkey) WITH ORDINALITY AS pair (child, parent, place)
        WHERE contype = 'f' AND (conrelid = {FAMILY} OR confrelid = {FAMILY}) ORDER BY k.oid, place",
        named("conrelid"),
        named("confrelid"),
        column("conrelid", "child"),
        column("confrelid", "parent")
    ))?;
    let unique_keys = connection.query(&format!(
        "{family} SELECT indexrelid, {}, pg_get_indexdef(indexrelid, place + 1, true), pg_get_expr(indpred, indrelid),
            pg_get_indexdef(indexrelid) LIKE '% NULLS NOT DISTINCT%'
        FROM pg_index, generate_series(0, indnkeyatts - 1) place
        WHERE (indrelid = {root} OR indrelid = {FAMILY} AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = indexrelid)
                AND (SELECT relispartition FROM pg_class WHERE oid = indrelid))
            AND (indisunique OR indisexclusion) AND indimmediate ORDER BY indexrelid, place",
        column("indrelid", "indkey[place]")
    ))?;
    let unique_keys: Vec<[String; 5]> = unique_keys.into_iter().map(texts).collect();
    let part = |[_, name, expression, ..]: &[String; 5]| match name.is_empty() {
        true => format!("({expression})"),
        false => BACKEND.quote(name),
    };
    let unique_key = |parts: &[[String; 5]]| UniqueKey {
        parts: parts.iter().map(part).collect(),
        predicate: Some(parts[0][3].clone()).filter(|predicate| !predicate.is_empty()),
        nulls_are_distinct: parts[0][4] == "f",
    };
    let mut foreign_keys = ForeignKey::gather(BACKEND, foreign_keys);
    // Each partition has a copy of its table's keys.
    let mut seen = Vec::new();
    foreign_keys.retain(|key| {
        !seen.contains(key) && {
            seen.push(key.clone());
            true
        }
    });
    Ok(Surroundings {
        foreign_keys,
        unique_keys: unique_keys.chunk_by(|a, b| a[0] == b[0]).map(unique_key).collect(),
        may_alter_rows: may_alter_rows == "t",
        heirs: if table.rows == table.sql {
            serde_json::from_str(&heirs).unwrap_or_default()
        } else {
            Vec::new()
        },
        stamp,
        partitioning,
        ..Surroundings::default()
    })
}
