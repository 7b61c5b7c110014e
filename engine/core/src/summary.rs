//! What a diff found.

use serde::{Deserialize, Serialize};

/// The outcome of a diff, apart from the changed rows themselves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// The name of OLD.
    pub old: String,
    /// The name of NEW.
    pub new: String,
    /// How many rows met each fate.
    #[serde(flatten)]
    pub counts: Counts,
    /// How the two sets of columns differ.
    pub schema: SchemaChanges,
    /// The columns that changed, in NEW's order. `None` without old versions or without a key.
    pub changed_columns: Option<Vec<ColumnChanges>>,
    /// The rules that were in force.
    pub rules: Rules,
    /// What the readers want a person to know.
    pub notes: Vec<String>,
    /// The first changed rows. They are data, so they are never serialised.
    #[serde(skip)]
    pub sample: Sample,
}

impl Summary {
    /// Whether the tables have the same rows and the same columns.
    pub fn is_same(&self) -> bool {
        let Counts { inserts, updates, deletes, .. } = self.counts;
        let mut one_sided = self.schema.only_in_old.iter().chain(&self.schema.only_in_new);
        inserts + updates + deletes == 0 && one_sided.all(|name| self.rules.ignore.contains(name))
    }
}

/// How many rows met each fate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Rows that only NEW has.
    pub inserts: u64,
    /// Keys on both sides whose values differ.
    pub updates: u64,
    /// Rows that only OLD has.
    pub deletes: u64,
    /// Rows that are the same on both sides.
    pub unchanged: u64,
}

impl Counts {
    /// The number of rows in OLD.
    pub fn old_rows(&self) -> u64 {
        self.unchanged + self.updates + self.deletes
    }

    /// The number of rows in NEW.
    pub fn new_rows(&self) -> u64 {
        self.unchanged + self.updates + self.inserts
    }
}

/// How the two sets of columns differ. Excluded columns are not listed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SchemaChanges {
    /// Columns that NEW lacks.
    pub only_in_old: Vec<String>,
    /// Columns that OLD lacks.
    pub only_in_new: Vec<String>,
    /// Shared columns whose types differ. That alone is no difference between the tables.
    pub retyped: Vec<Retyped>,
}

/// A shared column that is stored differently on each side.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retyped {
    /// Its name in NEW.
    pub column: String,
    /// Its Arrow type in OLD.
    pub old: String,
    /// Its Arrow type in NEW.
    pub new: String,
}

/// How often one column changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnChanges {
    /// Its name in NEW.
    pub column: String,
    /// The updated rows in which it differs.
    pub rows: u64,
}

/// The rules of one diff, with names spelled as the tables spell them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    /// The key. Empty when whole rows were compared.
    pub key: Vec<String>,
    /// Columns that were carried but not compared.
    pub ignore: Vec<String>,
    /// Columns that were left out.
    pub exclude: Vec<String>,
    /// The zone of times that have none.
    pub timezone: Option<String>,
    /// Whether NULL and empty text counted as one value.
    pub empty_is_null: bool,
}

/// The first changed rows of each kind, as text, in their table's order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    /// Inserted rows, with their new values.
    pub inserts: Vec<ChangedRow>,
    /// Updated rows, with the cells that changed.
    pub updates: Vec<ChangedRow>,
    /// Deleted rows, with their old values.
    pub deletes: Vec<ChangedRow>,
}

/// One row of a [`Sample`]. A value of `None` is NULL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangedRow {
    /// The key's columns and values.
    pub key: Vec<(String, Option<String>)>,
    /// The other columns and their values, for a row shown whole.
    pub values: Vec<(String, Option<String>)>,
    /// The cells that differ, for an update whose old version is known.
    pub changes: Vec<CellChange>,
}

/// One cell of an updated row. A value of `None` is NULL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CellChange {
    /// The column's name in NEW.
    pub column: String,
    /// The value in OLD.
    pub old: Option<String>,
    /// The value in NEW.
    pub new: Option<String>,
}
