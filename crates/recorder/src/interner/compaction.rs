//! Keeping memory flat. Past a limit, tables start afresh with only the rows that are in use.

use std::io::{self, Write};

use profile::recording::Writer;
use profile::{Compaction, FileId, OldIds, Profile, Remapper, Source};

use super::Interner;

const CHECKS_PER_LIMIT: usize = 64;

/// By how many rows the tables may grow before they are compacted.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Tracks and processes together.
    pub tracks: usize,
    pub stacks: usize,
    /// Files, functions and frames together.
    pub code: usize,
}

impl Limits {
    /// Stacks and code that are needed again are written again, so ordinary programs should stay below these.
    pub const USUAL: Self = Self { tracks: 1024, stacks: 200_000, code: 150_000 };
    /// Any new row leads to a compaction.
    pub const ZERO: Self = Self { tracks: 0, stacks: 0, code: 0 };

    fn rows_of(profile: &Profile) -> Self {
        Self {
            tracks: profile.tracks.len() + profile.processes.len(),
            stacks: profile.stacks.len(),
            code: profile.files.len() + profile.functions.len() + profile.frames.len(),
        }
    }
}

impl Interner {
    /// Writes what is new, and then lets go of what only the file needs.
    pub fn append_to(&mut self, writer: &mut Writer<impl Write>, limits: Limits) -> io::Result<()> {
        let profile = self.profile();
        writer.append(profile)?;
        for id in (0..profile.files.len() as u32).map(FileId) {
            if let Source::Bytes(text) = &mut profile.files[id].source {
                *text = Vec::new();
            }
        }
        self.compact(limits).inspect(|old_ids| writer.remap(old_ids));
        Ok(())
    }

    /// Drops unused rows if a table has passed its limit. The samples that the profile still has keep theirs.
    pub fn compact(&mut self, limits: Limits) -> Option<OldIds> {
        let (rows, before) = (Limits::rows_of(self.profile()), self.compacted);
        let compaction = match () {
            _ if rows.code - before.code > limits.code || self.has_much_dead_code(limits) => Compaction::Code,
            _ if rows.stacks - before.stacks > limits.stacks => Compaction::Stacks,
            _ if rows.tracks - before.tracks > limits.tracks => Compaction::Tracks,
            _ => return None,
        };
        log::debug!(
            "compaction of {compaction:?} at {} tracks, {} stacks, {} rows of code",
            rows.tracks,
            rows.stacks,
            rows.code
        );
        let old_ids = self.remap(compaction);
        let rows = Limits::rows_of(self.profile());
        self.compacted = match compaction {
            Compaction::Tracks => Limits { tracks: rows.tracks, ..before },
            Compaction::Stacks => Limits { code: before.code, ..rows },
            Compaction::Code => rows,
        };
        Some(old_ids)
    }

    /// Whether a third of the functions are of code that is gone. Their rows will not be needed again, so they can go early.
    fn has_much_dead_code(&mut self, limits: Limits) -> bool {
        let functions = self.builder.profile.functions.len();
        let is_due = functions.saturating_sub(self.checked_functions) > limits.code / CHECKS_PER_LIMIT;
        if is_due {
            self.checked_functions = functions;
        }
        is_due && self.functions.living() < functions * 2 / 3
    }

    /// Processes, tracks and files keep their rows while they live. All else is simply interned again.
    fn remap(&mut self, compaction: Compaction) -> OldIds {
        let mut remapper = Remapper::new(&mut self.builder, compaction);
        self.processes.values_mut().for_each(|id| *id = remapper.process(*id));
        self.tracks.values_mut().for_each(|id| *id = remapper.track(*id));
        self.stack_generation += u32::from(remapper.compacts(Compaction::Stacks));
        if remapper.compacts(Compaction::Code) {
            (self.functions, self.frames, self.checked_functions) = Default::default();
            self.files.values_mut().for_each(|id| *id = remapper.file(*id));
            self.file_versions.retain(|_, id| remapper.remapped_file(*id).map(|new| *id = new).is_some());
        }
        remapper.finish()
    }
}
