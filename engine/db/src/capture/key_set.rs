//! The keys that a database's log names, gathered to be sent back in one statement.

use std::collections::BTreeSet;

use tabdelta_core::Budget;

/// Each key as a JSON list of texts, or why the keys can't be known.
pub(crate) struct KeySet {
    keys: Result<BTreeSet<String>, String>,
    bytes_left: usize,
}

impl KeySet {
    /// `longest` is the most that a statement may carry.
    pub fn new(longest: usize, budget: Budget, followers: usize) -> KeySet {
        /// A key is held in the set, and then in several statements, for one table at a time.
        const COPIES: usize = 32;
        KeySet {
            keys: Ok(BTreeSet::new()),
            bytes_left: longest.min(budget.bytes() / COPIES.max(4 * followers)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.keys.as_ref().is_ok_and(BTreeSet::is_empty)
    }

    pub fn is_open(&self) -> bool {
        self.keys.is_ok()
    }

    /// `None` is a key that the log does not give whole.
    pub fn add(&mut self, key: Option<Vec<String>>) {
        let Ok(keys) = &mut self.keys else { return };
        let Some(key) = key.map(|key| serde_json::json!(key).to_string()) else {
            return self.give_up("the log has a row without its whole key");
        };
        let bytes = key.len() + 1;
        match (keys.insert(key), self.bytes_left.checked_sub(bytes)) {
            (false, _) => {}
            (true, Some(left)) => self.bytes_left = left,
            (true, None) => self.give_up("so many rows have changed"),
        }
    }

    /// The first reason stands.
    pub fn give_up(&mut self, why: &str) {
        if self.is_open() {
            self.keys = Err(why.into());
        }
    }

    /// A JSON list of the keys.
    pub fn to_json(&self) -> Result<String, String> {
        let keys = self.keys.as_ref()?.iter().map(String::as_str);
        Ok(format!("[{}]", Vec::from_iter(keys).join(",")))
    }
}
