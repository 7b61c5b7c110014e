//! What a database says about its tables, in terms that all backends share.

use tabdelta_core::fold_name;

use crate::Result;
use crate::address::TableName;
use crate::backend::Backend;
use crate::column::{Column, Role};
use crate::connection::{Row, texts};
use crate::syntax::mentions;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Relation {
    /// Its quoted and qualified name.
    pub sql: String,
    /// What stands for its rows after FROM or UPDATE. It may leave out the tables that inherit.
    pub rows: String,
    pub schema: String,
    pub name: String,
    pub columns: Vec<Column>,
    pub primary_key: Vec<String>,
    /// Why it can't be a target, if it can't.
    pub unfit: Option<String>,
}

/// What else a write to a table meets.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Surroundings {
    /// The foreign keys from it and to it.
    pub foreign_keys: Vec<ForeignKey>,
    /// If some of those may be hidden from this user, what would show them.
    pub unseen_references: Option<String>,
    /// The columns outside its unique keys that such a key could refer to.
    pub referable: Vec<String>,
    /// Its unique keys that can't be deferred.
    pub unique_keys: Vec<UniqueKey>,
    /// Whether a trigger or the like may store other values than those that are written.
    pub may_alter_rows: bool,
    /// Whether a check calls a user's function, which may read rows that a bulk load has yet to write.
    pub checks_may_read: bool,
    /// Whether a conflict may remove the other row without a word.
    pub may_replace_rows: bool,
    /// SQL that names the columns by which a row may move to another partition, as a delete and an insert.
    pub partitioning: String,
    /// The tables that inherit from it, and whose rows count as its own.
    pub heirs: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ForeignKey {
    /// The quoted names of the referring table and of the referred one.
    pub child: String,
    pub parent: String,
    /// Each referring column and the column that it refers to.
    pub columns: Vec<(String, String)>,
    /// Whether deleting a parent deletes or changes its children.
    pub acts_on_delete: bool,
    /// Whether changing what they refer to changes them.
    pub acts_on_update: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct UniqueKey {
    /// What is unique, as SQL that calls columns by their bare names.
    pub parts: Vec<String>,
    /// Which rows it covers, in the same way.
    pub predicate: Option<String>,
    pub nulls_are_distinct: bool,
}

impl Relation {
    /// A table of which only the name is known.
    pub fn named(backend: &dyn Backend, schema: &str, name: &str) -> Relation {
        let sql = backend.qualified(schema, name);
        Relation {
            rows: sql.clone(),
            sql,
            schema: schema.into(),
            name: name.into(),
            ..Relation::default()
        }
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// Whether writing the column `input` may change the column `name`.
    pub fn follows(&self, name: &str, input: &str) -> bool {
        let is_generated = |column: &&Column| column.role == Role::Generated;
        let reads_generated = |formula: &str| {
            self.columns.iter().filter(is_generated).any(|other| mentions(formula, &other.name))
        };
        name == input
            || self.column(name).is_some_and(|Column { role, default: formula, .. }| match role {
                Role::Generated => {
                    formula.is_empty() || mentions(formula, input) || reads_generated(formula)
                }
                role => *role == Role::Restamped,
            })
    }

    /// Puts each generated column's expression in its place, so that the key speaks of what is written.
    pub fn expand(&self, backend: &dyn Backend, key: &mut UniqueKey) {
        let generated = self.columns.iter().filter(|column| column.role == Role::Generated);
        for column in generated.filter(|column| !column.default.is_empty()) {
            let parts = key.parts.iter_mut().filter(|part| **part == backend.quote(&column.name));
            parts.for_each(|part| *part = format!("({})", column.default));
        }
    }
}

impl ForeignKey {
    pub fn is_to_itself(&self) -> bool {
        self.child == self.parent
    }

    /// That the row `child` refers to the row `parent`.
    pub fn links(&self, backend: &dyn Backend, child: &str, parent: &str) -> String {
        let link = |(from, to): &(String, String)| {
            format!("{parent}.{} = {child}.{}", backend.quote(to), backend.quote(from))
        };
        crate::syntax::joined(self.columns.iter().map(link), " AND ")
    }

    /// Gathers rows of: the constraint, the child's schema and name, the parent's, a column of each,
    /// and 1 if it acts on a delete and on an update. A constraint's rows come together.
    pub fn gather(backend: &dyn Backend, rows: Vec<Row>) -> Vec<ForeignKey> {
        let rows: Vec<[String; 9]> = rows.into_iter().map(texts).collect();
        let key = |rows: &[[String; 9]]| ForeignKey {
            child: backend.qualified(&rows[0][1], &rows[0][2]),
            parent: backend.qualified(&rows[0][3], &rows[0][4]),
            columns: rows.iter().map(|row| (row[5].clone(), row[6].clone())).collect(),
            acts_on_delete: rows[0][7] == "1",
            acts_on_update: rows[0][8] == "1",
        };
        rows.chunk_by(|a, b| a[..3] == b[..3]).map(key).collect()
    }
}

/// Of some schemas and names, the one that was meant: the exact match, else the only one that
/// differs in case.
pub(crate) fn choose_table(rows: Vec<Row>, typed: &TableName) -> Result<Option<[String; 2]>> {
    let rows: Vec<[String; 2]> = rows.into_iter().map(texts).collect();
    let matching = |same: fn(&str, &str) -> bool| -> Vec<&[String; 2]> {
        let is_meant = |[schema, name]: &&[String; 2]| {
            same(name, &typed.name) && typed.schema.iter().all(|typed| same(schema, typed))
        };
        rows.iter().filter(is_meant).collect()
    };
    match (&matching(|a, b| a == b)[..], &matching(|a, b| fold_name(a) == fold_name(b))[..]) {
        ([row], _) | (_, [row]) => Ok(Some((*row).clone())),
        (_, []) => Ok(None),
        _ => Err("several tables have that name but for its case; spell it exactly".into()),
    }
}
