//! The title that a process gives itself by writing over its arguments, as `setproctitle` does.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::process::procfs;

/// Titles are mostly set at the start, so the time between looks grows with the process's age, within these bounds.
const PAUSE_NS: (u64, u64) = (20_000_000, 2_000_000_000);
const AGE_PER_PAUSE: u64 = 4;
/// An agent sends no more of the command than about this.
const CUT_BYTES: usize = 8000;

#[derive(Default)]
pub struct Title {
    known: Vec<u8>,
    /// The last look found a new one.
    is_unconfirmed: bool,
    started_ns: u64,
    due_ns: u64,
}

impl Title {
    pub fn new(command: &[OsString], now_ns: u64) -> Self {
        Self { known: joined(command), is_unconfirmed: false, started_ns: now_ns, due_ns: now_ns + PAUSE_NS.0 }
    }

    /// A new one, once two looks have found it. One alone may have seen the program that an `exec` has just started.
    pub fn changed(&mut self, pid: u32, executable: &Path, now_ns: u64) -> Option<Vec<u8>> {
        (now_ns >= self.due_ns).then_some(())?;
        self.due_ns = now_ns + (now_ns.saturating_sub(self.started_ns) / AGE_PER_PAUSE).clamp(PAUSE_NS.0, PAUSE_NS.1);
        let (found, is_second) = (joined(&procfs::command(pid)), std::mem::take(&mut self.is_unconfirmed));
        let is_known = found == self.known || self.known.len() >= CUT_BYTES && found.starts_with(&self.known);
        if found.is_empty() || is_known || procfs::executable(pid)? != executable {
            return None;
        }
        if !is_second {
            (self.is_unconfirmed, self.due_ns) = (true, now_ns + PAUSE_NS.0);
            return None;
        }
        self.known.clone_from(&found);
        Some(found)
    }
}

/// A title is padded with zeros or spaces to the length of what it replaces.
fn joined(words: &[OsString]) -> Vec<u8> {
    words.iter().map(|word| word.as_bytes()).collect::<Vec<_>>().join(&b' ').trim_ascii_end().to_vec()
}
