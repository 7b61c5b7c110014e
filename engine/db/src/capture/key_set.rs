//! The keys that a database's log names, gathered to be sent back in one statement.

use std::collections::BTreeSet;

use tabdelta_core::Budget;

/// Each key as a JSON list of texts, or why the keys can't be known.
pub(crate) struct KeySet {
    keys: Result<BTreeSet<String>, String>,
    bytes_left: usize,
}

impl KeySet {
    /// `longest` is the most that a statement may carry. Without a start there are no keys.
    pub fn new(start: Result<(), String>, longest: usize, budget: Budget) -> KeySet {
        /// A key is held in the set, and then in several statements.
        const COPIES: usize = 32;
        KeySet {
            keys: start.map(|()| BTreeSet::new()),
            bytes_left: longest.min(budget.bytes() / COPIES),
        }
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
    pub fn finish(self) -> Result<String, String> {
        Ok(format!("[{}]", Vec::from_iter(self.keys?).join(",")))
    }
}
