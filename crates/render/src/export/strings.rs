//! A table of strings that other tables name by index.

use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Strings {
    rows: Vec<String>,
    indices: FxHashMap<String, usize>,
}

impl Strings {
    pub fn index(&mut self, text: &str) -> usize {
        if let Some(&index) = self.indices.get(text) {
            return index;
        }
        self.indices.insert(text.to_owned(), self.rows.len());
        self.rows.push(text.to_owned());
        self.rows.len() - 1
    }

    pub fn into_rows(self) -> Vec<String> {
        self.rows
    }
}
