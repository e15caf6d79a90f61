//! How notes are stored: their sentences are in the run's record, and their values in a record that follows it.
//!
//! Every reader can show a sentence, so a note outlives the version of coresample that knew its value.

use serde::{Deserialize, Deserializer, Serializer};

use crate::Note;

/// Writes the sentences.
pub fn serialize<S: Serializer>(notes: &[Note], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(notes.iter().map(Note::to_string))
}

/// Reads the sentences.
pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Note>, D::Error> {
    Ok(Vec::<String>::deserialize(deserializer)?.into_iter().map(Note::Text).collect())
}

/// JSON names each variant and field, which postcard would only number.
pub(super) fn values(notes: &[Note]) -> serde_json::Result<Vec<String>> {
    notes.iter().map(serde_json::to_string).collect()
}

/// Replaces each sentence whose value this version knows.
pub(super) fn restore(notes: &mut [Note], values: &[String]) {
    for (note, value) in notes.iter_mut().zip(values) {
        if let Ok(known) = serde_json::from_str(value) {
            *note = known;
        }
    }
}
