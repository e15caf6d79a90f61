//! Forgetting rows, so that a profile which is built for days stays small.
//!
//! Tables start afresh, and what is still in use is carried over under new ids. A row that is forgotten and needed
//! again is simply added again.

use std::hash::Hash;
use std::mem::take;

use rustc_hash::FxHashMap;

use crate::*;

/// How much is forgotten. Each takes in those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Forget {
    /// And processes.
    Threads,
    Stacks,
    /// Modules, files, functions and frames.
    Code,
}

/// For each id of one numbering, that of the same row in another.
#[derive(Default)]
pub(crate) struct Translation {
    pub processes: Table<ProcessId, ProcessId>,
    pub threads: Table<ThreadId, ThreadId>,
    pub modules: Table<ModuleId, ModuleId>,
    pub files: Table<FileId, FileId>,
    pub functions: Table<FunctionId, FunctionId>,
    pub frames: Table<FrameId, FrameId>,
    pub stacks: Table<StackId, StackId>,
}

/// The ids that the rows of the new tables had.
pub struct Origins {
    pub(crate) forgotten: Forget,
    pub(crate) ids: Translation,
}

/// Takes old ids and gives new ones. Every id that is held anywhere must go through it, once, or be dropped.
pub struct Carrier<'a> {
    builder: &'a mut Builder,
    forgotten: Forget,
    processes: Old<ProcessId, Process>,
    threads: Old<ThreadId, Thread>,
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
    origins: Table<I, I>,
}

impl<I: Id + Eq + Hash, T: Clone> Old<I, T> {
    fn take(table: &mut Table<I, T>, is_forgotten: bool) -> Self {
        Self { rows: is_forgotten.then(|| take(table)), new_ids: FxHashMap::default(), origins: Table::default() }
    }

    /// The new id, or else the row that has none yet.
    fn find(&self, id: I) -> Result<I, T> {
        let Some(rows) = &self.rows else { return Ok(id) };
        self.new_ids.get(&id).copied().ok_or_else(|| rows[id].clone())
    }

    fn moved(&mut self, id: I, new: I) -> I {
        self.new_ids.insert(id, new);
        self.origins.push(id);
        new
    }
}

impl<'a> Carrier<'a> {
    /// The profile's own samples, marks and machine code keep their rows.
    pub fn new(builder: &'a mut Builder, forgotten: Forget) -> Self {
        builder.clear_indices(forgotten);
        let (profile, is_code) = (&mut builder.profile, forgotten == Forget::Code);
        let mut lists = (take(&mut profile.samples), take(&mut profile.marks), take(&mut profile.machine_code));
        let mut carrier = Self {
            processes: Old::take(&mut profile.processes, true),
            threads: Old::take(&mut profile.threads, true),
            modules: Old::take(&mut profile.modules, is_code),
            files: Old::take(&mut profile.files, is_code),
            functions: Old::take(&mut profile.functions, is_code),
            frames: Old::take(&mut profile.frames, is_code),
            stacks: Old::take(&mut profile.stacks, forgotten >= Forget::Stacks),
            builder,
            forgotten,
        };
        lists.0.iter_mut().for_each(|sample| *sample = carrier.sample(*sample));
        lists.1.iter_mut().for_each(|mark| mark.thread = mark.thread.map(|id| carrier.thread(id)));
        for code in &mut lists.2 {
            (code.function, code.module) = (carrier.function(code.function), carrier.module(code.module));
            code.lines.iter_mut().for_each(|line| line.file = line.file.map(|id| carrier.file(id)));
        }
        let profile = &mut carrier.builder.profile;
        (profile.samples, profile.marks, profile.machine_code) = lists;
        carrier
    }

    pub fn forgets(&self, what: Forget) -> bool {
        self.forgotten >= what
    }

    /// It loses its parent, since a chain of `exec`s has no end.
    pub fn process(&mut self, id: ProcessId) -> ProcessId {
        self.processes.find(id).unwrap_or_else(|row| {
            self.processes.moved(id, self.builder.profile.processes.push(Process { parent: None, ..row }))
        })
    }

    pub fn thread(&mut self, id: ThreadId) -> ThreadId {
        self.threads.find(id).unwrap_or_else(|row| {
            let row = Thread { process: self.process(row.process), ..row };
            self.threads.moved(id, self.builder.profile.threads.push(row))
        })
    }

    pub fn module(&mut self, id: ModuleId) -> ModuleId {
        self.modules.find(id).unwrap_or_else(|row| self.modules.moved(id, self.builder.module(row)))
    }

    pub fn file(&mut self, id: FileId) -> FileId {
        self.files.find(id).unwrap_or_else(|row| self.files.moved(id, self.builder.new_file(row)))
    }

    /// The new id of a file that something else has needed.
    pub fn carried_file(&self, id: FileId) -> Option<FileId> {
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
        Sample { thread: self.thread(sample.thread), stack: self.stack(sample.stack), ..sample }
    }

    pub fn finish(self) -> Origins {
        let ids = Translation {
            processes: self.processes.origins,
            threads: self.threads.origins,
            modules: self.modules.origins,
            files: self.files.origins,
            functions: self.functions.origins,
            frames: self.frames.origins,
            stacks: self.stacks.origins,
        };
        Origins { forgotten: self.forgotten, ids }
    }
}
