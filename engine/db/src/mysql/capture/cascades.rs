//! The tables from which MySQL cascades into a watched one, past both its triggers and its binlog.

use crate::Result;
use crate::address::TableName;
use crate::capture::{Ancestor, Watched};
use crate::connection::{Connection, texts};
use crate::mysql::BACKEND;

/// In an order that stays the same. The table itself is one if it refers to itself.
pub(super) fn ancestors(
    watched: &Watched,
    connection: &mut dyn Connection,
) -> Result<Vec<Ancestor>> {
    let mut found = Vec::<Ancestor>::new();
    let mut children = vec![[watched.table.schema.clone(), watched.table.name.clone()]];
    while let Some(child) = children.pop() {
        let [schema, name] = child.each_ref().map(|name| BACKEND.text(name));
        // The keys of a hidden table are hidden too, and a cascade through it would go unseen.
        if connection.resolve(&TableName::exact(&child[0], &child[1]))?.1.is_none() {
            return Err(format!(
                "changes cascade into it from {}.{}, on which this user needs SELECT",
                child[0], child[1]
            )
            .into());
        }
        // Where the rules are hidden from this user, they count as cascades.
        let acts = |rule| {
            format!(
                "coalesce((SELECT max({rule} NOT IN ('RESTRICT', 'NO ACTION')) FROM information_schema.referential_constraints r
                WHERE r.constraint_schema = {schema} AND r.table_name = {name} AND r.constraint_name = k.constraint_name), 1)"
            )
        };
        let rows = connection.query(&format!(
            "SELECT referenced_table_schema, referenced_table_name, referenced_column_name, {}, {} FROM information_schema.key_column_usage k
            WHERE table_schema = {schema} AND table_name = {name} AND referenced_table_name IS NOT NULL ORDER BY 1, 2, 3",
            acts("delete_rule"),
            acts("update_rule")
        ))?;
        for [schema, name, column, deletes, updates] in rows
            .into_iter()
            .map(texts::<5>)
            .filter(|[.., deletes, updates]| deletes == "1" || updates == "1")
        {
            let at = found
                .iter()
                .position(|known| known.schema == schema && known.name == name)
                .unwrap_or_else(|| {
                    children.push([schema.clone(), name.clone()]);
                    found.push(Ancestor {
                        schema,
                        name,
                        cascades_deletes: false,
                        referenced: Vec::new(),
                    });
                    found.len() - 1
                });
            found[at].cascades_deletes |= deletes == "1";
            if updates == "1" && !found[at].referenced.contains(&column) {
                found[at].referenced.push(column);
            }
        }
    }
    Ok(found)
}
