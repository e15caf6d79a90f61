//! The growing profile, and what every runtime needs in order to add frames to it.

use std::path::Path;

use profile::{Builder, FileId, RunId};
use rustc_hash::FxHashMap;

use crate::python::QualifiedNames;
use crate::source_paths::SourcePaths;
use crate::sources::Sources;
use crate::symbols::MapFile;

/// A recording has one run.
pub const RUN: RunId = RunId(0);

pub struct Options {
    /// Whether the text of sampled source files goes into the recording.
    pub keep_source: bool,
    pub source_paths: SourcePaths,
    pub map_file: MapFile,
    /// Whether generated functions are listed for [`Assembler::take_map_entries`](crate::Assembler::take_map_entries).
    pub list_generated: bool,
}

pub struct Catalog {
    pub builder: Builder,
    pub options: Options,
    pub sources: Sources,
    pub qualified_names: FxHashMap<FileId, QualifiedNames>,
}

impl Catalog {
    pub fn new(options: Options) -> Self {
        let (builder, qualified_names) = Default::default();
        Self { builder, sources: Sources::new(options.keep_source), qualified_names, options }
    }

    pub fn file(&mut self, path: &Path) -> FileId {
        self.sources.file(&mut self.builder, path)
    }

    pub fn period_ns(&self) -> u64 {
        1_000_000_000 / u64::from(self.builder.profile.runs[RUN].rate.max(1))
    }

    /// Tells the user something, once.
    pub fn note(&mut self, sentence: String) {
        let notes = &mut self.builder.profile.runs[RUN].notes;
        if !notes.contains(&sentence) {
            notes.push(sentence);
        }
    }
}
