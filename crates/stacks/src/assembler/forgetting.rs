//! Keeping memory flat. Past a limit, tables start afresh with only the rows that are in use.
//!
//! Whatever holds an id of the profile must be reached from [`Assembler::forget`], and carry it over or drop it.

use std::io::{self, Write};

use profile::recording::Writer;
use profile::{Carrier, FileId, Forget, Origins, Profile, Source};

use super::Assembler;

/// By how many rows the tables may grow before they start afresh.
#[derive(Clone, Copy)]
pub struct Limits {
    /// And processes.
    pub threads: usize,
    pub stacks: usize,
    /// Files, functions and frames.
    pub code: usize,
}

impl Limits {
    /// Stacks and code that are needed again are written again, so ordinary programs should stay below these.
    pub const USUAL: Self = Self { threads: 1024, stacks: 200_000, code: 150_000 };
    /// Whatever is new makes its table start afresh.
    pub const ZERO: Self = Self { threads: 0, stacks: 0, code: 0 };

    fn rows_of(profile: &Profile) -> Self {
        Self {
            threads: profile.threads.len() + profile.processes.len(),
            stacks: profile.stacks.len(),
            code: profile.files.len() + profile.functions.len() + profile.frames.len(),
        }
    }
}

impl Assembler {
    /// Writes what is new, and then lets go of what only the file needs.
    pub fn append_to(&mut self, writer: &mut Writer<impl Write>, limits: Limits) -> io::Result<()> {
        let profile = self.profile();
        writer.append(profile)?;
        for id in (0..profile.files.len() as u32).map(FileId) {
            if let Source::Bytes(text) = &mut profile.files[id].source {
                *text = Vec::new();
            }
        }
        self.forget(limits).inspect(|origins| writer.renumber(origins));
        Ok(())
    }

    /// Drops unused rows if a table has passed its limit. The samples that the profile still has keep theirs.
    pub fn forget(&mut self, limits: Limits) -> Option<Origins> {
        let (rows, carried) = (Limits::rows_of(self.profile()), self.carried);
        let forgotten = match () {
            _ if rows.code - carried.code > limits.code => Forget::Code,
            _ if rows.stacks - carried.stacks > limits.stacks => Forget::Stacks,
            _ if rows.threads - carried.threads > limits.threads => Forget::Threads,
            _ => return None,
        };
        let origins = self.carry(forgotten);
        let rows = Limits::rows_of(self.profile());
        self.carried = match forgotten {
            Forget::Threads => Limits { threads: rows.threads, ..carried },
            Forget::Stacks => Limits { code: carried.code, ..rows },
            Forget::Code => rows,
        };
        Some(origins)
    }

    fn carry(&mut self, forgotten: Forget) -> Origins {
        let catalog = &mut self.catalog;
        let mut carrier = Carrier::new(&mut catalog.builder, forgotten);
        self.lineage.carry(&mut carrier);
        self.processes.values_mut().for_each(|process| process.carry(&mut carrier));
        let lost_threads = self.lost_threads.iter().map(|(&of, &thread)| (carrier.process(of), carrier.thread(thread)));
        self.lost_threads = lost_threads.collect();
        if forgotten == Forget::Code {
            self.modules.values().for_each(|module| module.forget_frames(&mut carrier));
            self.jit_objects.forget_frames(&mut carrier);
            // Last, when all files that stay have been carried.
            catalog.sources.renumber(|id| carrier.carried_file(id));
            let names =
                catalog.qualified_names.drain().filter_map(|(id, names)| Some((carrier.carried_file(id)?, names)));
            catalog.qualified_names = names.collect();
        }
        carrier.finish()
    }
}
