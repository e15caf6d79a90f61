//! The page's stacks, with the frames, functions, modules and files that they use.

use profile::{FileId, Frame, FrameId, FunctionFlags, FunctionId, Metric, ModuleId, Profile};
use serde::Serialize;

use super::document::{Column, Columns, text};
use super::excerpts::{self, File};
use super::numbering::Numbering;
use crate::export::preorder::Preorder;
use crate::labels::{self, Labels};
use crate::trust;

#[derive(Serialize)]
pub struct Code {
    stacks: Stacks,
    frames: Frames,
    functions: Vec<Function>,
    modules: Vec<Module>,
    files: Vec<File>,
    #[serde(skip)]
    pub file_numbers: Numbering<FileId>,
}

/// In preorder.
#[derive(Serialize)]
struct Stacks {
    frame: Column,
    /// The number of rows in the subtree.
    size: Column,
}

#[derive(Serialize)]
struct Frames {
    function: Column,
    /// One more than its number, or 0.
    file: Column,
    line: Column,
    /// As in [`profile::FrameFlags`].
    flags: Column,
    /// 1 for a frame that is not in a library or the runtime.
    users: Column,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Function {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    full_name: Option<String>,
    home: String,
    layer: u8,
    file: Option<u64>,
    module: Option<u64>,
    line: u32,
    inferred: bool,
    is_state: bool,
    users: bool,
}

#[derive(Serialize)]
struct Module {
    name: String,
    /// How to get its lines, if there is a way.
    cure: Option<String>,
}

impl Code {
    pub fn new(
        profile: &Profile,
        labels: &Labels,
        tree: &Preorder<FrameId>,
        metrics: &[Metric],
        columns: &mut Columns,
    ) -> Self {
        let (mut frame_numbers, mut function_numbers) = (Numbering::default(), Numbering::default());
        let (mut file_numbers, mut module_numbers) = (Numbering::default(), Numbering::default());
        let stacks = Stacks {
            frame: columns.add(tree.nodes.iter().map(|node| frame_numbers.number(node.key))),
            size: columns.add(tree.nodes.iter().enumerate().map(|(row, node)| (node.end - row) as u64)),
        };
        let used = || frame_numbers.items.iter().map(|&id| &profile.frames[id]);
        let frames = Frames {
            function: columns.add(used().map(|frame| function_numbers.number(frame.function))),
            file: columns.add(used().map(|frame| file_numbers.optional(frame.file))),
            line: columns.add(used().map(|frame| frame.line.into())),
            flags: columns.add(used().map(|frame| frame.flags.bits().into())),
            users: columns.add(used().map(|frame| profile.is_users(frame).into())),
        };
        let function = |&id: &FunctionId| {
            let function = &profile.functions[id];
            Function {
                name: text(&labels::function(function)),
                full_name: function.full_name.as_deref().map(text),
                home: text(&labels.home(id)),
                layer: function.layer as u8,
                file: function.file.map(|file| file_numbers.number(file)),
                module: function.module.map(|module| module_numbers.number(module)),
                line: function.line,
                inferred: function.flags.contains(FunctionFlags::INFERRED),
                is_state: function.is_state(),
                users: profile.is_users(&Frame::of(id)),
            }
        };
        let functions = function_numbers.items.iter().map(function).collect();
        let module = |&id: &ModuleId| Module {
            name: text(&labels::without_tags(profile.modules[id].name())),
            cure: trust::cure_for_lines(profile, id).as_deref().map(text),
        };
        let modules = module_numbers.items.iter().map(module).collect();
        let files = excerpts::files(profile, labels, &file_numbers.items, metrics);
        Self { stacks, frames, functions, modules, files, file_numbers }
    }
}
