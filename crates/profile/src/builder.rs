//! Interning: equal rows get one id.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::*;

#[derive(Default)]
pub struct Builder {
    /// Add modules, files, functions, frames and stacks through the builder, and all else directly.
    pub profile: Profile,
    modules: FxHashMap<Module, ModuleId>,
    files: FxHashMap<String, Vec<FileId>>,
    functions: FxHashMap<Function, FunctionId>,
    frames: FxHashMap<Frame, FrameId>,
    stacks: FxHashMap<Stack, StackId>,
}

impl Builder {
    pub fn module(&mut self, module: Module) -> ModuleId {
        intern(&mut self.modules, &mut self.profile.modules, module)
    }

    /// Two versions of one path are two files.
    pub fn file(&mut self, file: SourceFile) -> FileId {
        let versions = self.files.get(&file.path).map_or(&[][..], Vec::as_slice);
        versions.iter().copied().find(|&id| self.profile.files[id] == file).unwrap_or_else(|| self.new_file(file))
    }

    /// For a file that is known to differ from all others.
    pub fn new_file(&mut self, file: SourceFile) -> FileId {
        let versions = self.files.entry(file.path.clone()).or_default();
        let id = self.profile.files.push(file);
        versions.push(id);
        id
    }

    pub fn function(&mut self, function: Function) -> FunctionId {
        intern(&mut self.functions, &mut self.profile.functions, function)
    }

    pub fn frame(&mut self, frame: Frame) -> FrameId {
        intern(&mut self.frames, &mut self.profile.frames, frame)
    }

    /// The frame of a [state], by its bracketed name.
    pub fn state(&mut self, name: &str) -> FrameId {
        let function = self.function(state::function(name));
        self.frame(Frame::of(function))
    }

    pub fn stack(&mut self, parent: Option<StackId>, frame: FrameId) -> StackId {
        intern(&mut self.stacks, &mut self.profile.stacks, Stack { parent, frame })
    }

    /// The stack of these frames, root first; none if there are no frames.
    pub fn stack_of(&mut self, frames: impl IntoIterator<Item = FrameId>) -> Option<StackId> {
        frames.into_iter().fold(None, |parent, frame| Some(self.stack(parent, frame)))
    }

    pub(crate) fn clear_indices(&mut self, compaction: Compaction) {
        if compaction >= Compaction::Stacks {
            self.stacks.clear();
        }
        if compaction >= Compaction::Code {
            self.modules.clear();
            self.files.clear();
            self.functions.clear();
            self.frames.clear();
        }
    }
}

fn intern<I: Id, T: Clone + Eq + Hash>(ids: &mut FxHashMap<T, I>, table: &mut Table<I, T>, row: T) -> I {
    if let Some(&id) = ids.get(&row) {
        return id;
    }
    let id = table.push(row.clone());
    ids.insert(row, id);
    id
}
