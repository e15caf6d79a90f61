//! Compaction: dropping the rows that are no longer in use, so that a profile which is built for days stays small.
//!
//! Tables start empty again, and each id that is still held is remapped to a row of the new ones. A row that was dropped
//! and is needed again is simply added again.

use std::hash::Hash;
use std::mem::take;

use rustc_hash::FxHashMap;

use crate::memory::MemoryChange;
use crate::*;

/// Which tables are compacted. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Compaction {
    /// Tracks and processes.
    Tracks,
    Stacks,
    /// Modules, files, functions and frames.
    Code,
}

/// For each id of one numbering, that of the same row in another.
#[derive(Default)]
pub(crate) struct Translation {
    pub processes: Table<ProcessId, ProcessId>,
    pub tracks: Table<TrackId, TrackId>,
    pub modules: Table<ModuleId, ModuleId>,
    pub files: Table<FileId, FileId>,
    pub functions: Table<FunctionId, FunctionId>,
    pub frames: Table<FrameId, FrameId>,
    pub stacks: Table<StackId, StackId>,
}

/// For each row of the new tables, the id that it had before.
pub struct OldIds {
    pub(crate) compaction: Compaction,
    pub(crate) ids: Translation,
}

/// Takes old ids and gives new ones. Every id that is held anywhere must go through it, once, or be dropped.
pub struct Remapper<'a> {
    builder: &'a mut Builder,
    compaction: Compaction,
    processes: Old<ProcessId, Process>,
    tracks: Old<TrackId, Track>,
    modules: Old<ModuleId, Module>,
    files: Old<FileId, SourceFile>,
    functions: Old<FunctionId, Function>,
    frames: Old<FrameId, Frame>,
    stacks: Old<StackId, Stack>,
}

struct Old<I, T> {
    /// Nothing if the table stays as it is.
    rows: Option<Table<I, T>>,
    new_ids: FxHashMap<I, I>,
    old_ids: Table<I, I>,
}

impl<I: Id + Eq + Hash, T: Clone> Old<I, T> {
    fn take(table: &mut Table<I, T>, is_compacted: bool) -> Self {
        Self { rows: is_compacted.then(|| take(table)), new_ids: FxHashMap::default(), old_ids: Table::default() }
    }

    /// The new id, or else the row that has none yet.
    fn find(&self, id: I) -> Result<I, T> {
        let Some(rows) = &self.rows else { return Ok(id) };
        self.new_ids.get(&id).copied().ok_or_else(|| rows[id].clone())
    }

    fn moved(&mut self, id: I, new: I) -> I {
        self.new_ids.insert(id, new);
        self.old_ids.push(id);
        new
    }
}

impl<'a> Remapper<'a> {
    /// The profile's own samples, marks, machine code and memory events keep their rows.
    pub fn new(builder: &'a mut Builder, compaction: Compaction) -> Self {
        builder.clear_indices(compaction);
        let (profile, is_code) = (&mut builder.profile, compaction == Compaction::Code);
        let mut lists = (take(&mut profile.samples), take(&mut profile.marks), take(&mut profile.machine_code));
        let mut events = take(&mut profile.memory_events);
        let mut remapper = Self {
            processes: Old::take(&mut profile.processes, true),
            tracks: Old::take(&mut profile.tracks, true),
            modules: Old::take(&mut profile.modules, is_code),
            files: Old::take(&mut profile.files, is_code),
            functions: Old::take(&mut profile.functions, is_code),
            frames: Old::take(&mut profile.frames, is_code),
            stacks: Old::take(&mut profile.stacks, compaction >= Compaction::Stacks),
            builder,
            compaction,
        };
        lists.0.iter_mut().for_each(|sample| *sample = remapper.sample(*sample));
        lists.1.iter_mut().for_each(|mark| mark.track = mark.track.map(|id| remapper.track(id)));
        for code in &mut lists.2 {
            (code.function, code.module) = (remapper.function(code.function), remapper.module(code.module));
            code.lines.iter_mut().for_each(|line| line.file = line.file.map(|id| remapper.file(id)));
        }
        for event in &mut events {
            event.process = remapper.process(event.process);
            if let MemoryChange::Allocate(new) = &mut event.change {
                (new.track, new.stack) = (remapper.track(new.track), remapper.stack(new.stack));
            }
        }
        let profile = &mut remapper.builder.profile;
        profile.memory_events = events;
        (profile.samples, profile.marks, profile.machine_code) = lists;
        remapper
    }

    pub fn compacts(&self, what: Compaction) -> bool {
        self.compaction >= what
    }

    /// It loses its parent, since a chain of `exec`s has no end.
    pub fn process(&mut self, id: ProcessId) -> ProcessId {
        self.processes.find(id).unwrap_or_else(|row| {
            self.processes.moved(id, self.builder.profile.processes.push(Process { parent: None, ..row }))
        })
    }

    pub fn track(&mut self, id: TrackId) -> TrackId {
        self.tracks.find(id).unwrap_or_else(|row| {
            let row = Track { process: self.process(row.process), ..row };
            self.tracks.moved(id, self.builder.profile.tracks.push(row))
        })
    }

    pub fn module(&mut self, id: ModuleId) -> ModuleId {
        self.modules.find(id).unwrap_or_else(|row| self.modules.moved(id, self.builder.module(row)))
    }

    pub fn file(&mut self, id: FileId) -> FileId {
        self.files.find(id).unwrap_or_else(|row| self.files.moved(id, self.builder.new_file(row)))
    }

    /// The new id of a file that something else has needed.
    pub fn remapped_file(&self, id: FileId) -> Option<FileId> {
        self.files.find(id).ok()
    }

    pub fn function(&mut self, id: FunctionId) -> FunctionId {
        self.functions.find(id).unwrap_or_else(|row| {
            let (module, file) = (row.module.map(|id| self.module(id)), row.file.map(|id| self.file(id)));
            self.functions.moved(id, self.builder.function(Function { module, file, ..row }))
        })
    }

    pub fn frame(&mut self, id: FrameId) -> FrameId {
        self.frames.find(id).unwrap_or_else(|row| {
            let (function, file) = (self.function(row.function), row.file.map(|id| self.file(id)));
            self.frames.moved(id, self.builder.frame(Frame { function, file, ..row }))
        })
    }

    pub fn stack(&mut self, id: StackId) -> StackId {
        self.stacks.find(id).unwrap_or_else(|leaf| {
            let (mut missing, mut above) = (Vec::new(), leaf.parent);
            while let Some((id, Err(row))) = above.map(|id| (id, self.stacks.find(id))) {
                missing.push((id, row.frame));
                above = row.parent;
            }
            let known = above.and_then(|id| self.stacks.find(id).ok());
            let mut add = |parent, (id, frame)| {
                let frame = self.frame(frame);
                self.stacks.moved(id, self.builder.stack(parent, frame))
            };
            let parent = missing.into_iter().rev().fold(known, |parent, row| Some(add(parent, row)));
            add(parent, (id, leaf.frame))
        })
    }

    pub fn sample(&mut self, sample: Sample) -> Sample {
        Sample { track: self.track(sample.track), stack: self.stack(sample.stack), ..sample }
    }

    pub fn finish(self) -> OldIds {
        let ids = Translation {
            processes: self.processes.old_ids,
            tracks: self.tracks.old_ids,
            modules: self.modules.old_ids,
            files: self.files.old_ids,
            functions: self.functions.old_ids,
            frames: self.frames.old_ids,
            stacks: self.stacks.old_ids,
        };
        OldIds { compaction: self.compaction, ids }
    }
}
