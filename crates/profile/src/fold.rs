//! The default view: interpreter plumbing is folded away, and the interpreter's own work at the leaf stays.
//!
//! A block of memory belongs to the code that asked for it, so for the heap's samples the allocator's frames go too.

use crate::*;

/// How the names of the modules start that only carry a call between Python and C.
const BRIDGES: [&str; 4] = ["_ctypes.", "_cffi_backend.", "libffi.", "libffi-"];

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// Shown always, and shows that the plumbing above it only passed a call on.
    Code,
    Python,
    /// Python's import system. The first of a row of its frames stands for them all, and the rest are plumbing.
    Import,
    /// The C library and states: the interpreter frames above them did the work that needed them.
    Support,
    /// The interpreter and its bridges to C: shown only where they do the work themselves.
    Interpreter,
    /// `Py_INCREF` and its kin, inlined from the interpreter's headers. Their time is their caller's, as it is in an
    /// interpreter without debug information.
    Accessor,
    Glue,
    /// What runs `main` or a thread. It says nothing once Python frames follow.
    Startup,
    /// A compiler's frames are its own affair. Only states show below it.
    Compiler,
}

/// A stack under both readings of its pending plumbing.
#[derive(Clone, Copy, Default)]
struct Folded {
    /// The stack that stays if more code follows.
    settled: Option<StackId>,
    /// The same, with the interpreter's frames since then.
    working: Option<StackId>,
    only_startup: bool,
    compiling: bool,
    importing: bool,
}

pub fn fold_plumbing(mut profile: Profile) -> Profile {
    let roles = profile.frames.map(|frame| role(&profile, frame));
    let mut stacks = NewStacks::default();
    let mut child = |parent, frame| stacks.child(parent, frame);

    let mut folded: Table<StackId, Folded> = Table::default();
    for (_, &Stack { parent, frame }) in profile.stacks.iter() {
        let parent = parent.and_then(|id| match profile.stacks[id] {
            caller if is_split_off(&profile, caller.frame, frame) => caller.parent,
            _ => Some(id),
        });
        let above = parent.map_or(Folded { only_startup: true, ..Folded::default() }, |parent| folded[parent]);
        let settle = |stack| Folded { settled: Some(stack), working: Some(stack), ..Folded::default() };
        folded.push(match roles[frame] {
            _ if above.compiling && !profile.function_of(frame).is_state() => above,
            _ if above.compiling => Folded { compiling: true, ..settle(child(above.settled, frame)) },
            Role::Compiler => Folded { compiling: true, ..settle(child(above.settled, frame)) },
            Role::Import if !above.importing => {
                Folded { importing: true, ..settle(child(above.settled.filter(|_| !above.only_startup), frame)) }
            }
            Role::Python if above.only_startup => settle(child(None, frame)),
            Role::Python | Role::Code => settle(child(above.settled, frame)),
            Role::Startup if above.only_startup => Folded { only_startup: true, ..settle(child(above.working, frame)) },
            Role::Support | Role::Startup => settle(child(above.working, frame)),
            Role::Interpreter | Role::Import => Folded { working: Some(child(above.working, frame)), ..above },
            Role::Accessor | Role::Glue => above,
        });
    }

    let mut leaves = profile.stacks.map(|_| None);
    for sample in &mut profile.samples {
        let asker = if sample.metric.is_heap() { asker(&profile.stacks, &roles, sample) } else { None };
        if let Some(stack) = asker.and_then(|asker| folded[asker].settled) {
            let is_untouched = sample.activity == Activity::Untouched;
            sample.stack = if is_untouched { child(Some(stack), profile.stacks[sample.stack].frame) } else { stack };
            continue;
        }
        sample.stack = *leaves[sample.stack].get_or_insert_with(|| {
            let mut upwards = std::iter::successors(Some(sample.stack), |&stack| profile.stacks[stack].parent);
            let leaf =
                upwards.find(|&stack| roles[profile.stacks[stack].frame] != Role::Accessor).unwrap_or(sample.stack);
            let frame = profile.stacks[leaf].frame;
            match folded[leaf].working {
                Some(stack) if roles[frame] != Role::Glue || folded[leaf].compiling => stack,
                above => child(above, frame),
            }
        });
    }
    profile.stacks = stacks.finish();
    profile
}

/// GCC may split a function in two, and describes the second part as a call of itself from its first line.
fn is_split_off(profile: &Profile, caller: FrameId, callee: FrameId) -> bool {
    let (caller, callee) = (&profile.frames[caller], &profile.frames[callee]);
    caller.function == callee.function
        && (caller.flags | callee.flags).contains(FrameFlags::INLINED)
        && caller.line > 0
        && caller.line == profile.functions[caller.function].line
        && caller.line < callee.line
}

/// The part of an allocation's stack that ends above the C library and the interpreter, if there is one.
fn asker(stacks: &Table<StackId, Stack>, roles: &Table<FrameId, Role>, sample: &Sample) -> Option<StackId> {
    let upwards = std::iter::successors(Some(sample.stack), |&stack| stacks[stack].parent);
    let is_allocator = |role| matches!(role, Role::Startup | Role::Interpreter | Role::Accessor | Role::Glue);
    upwards
        .skip(usize::from(sample.activity == Activity::Untouched))
        .find(|&stack| !is_allocator(roles[stacks[stack].frame]))
}

fn role(profile: &Profile, frame: &Frame) -> Role {
    let function = &profile.functions[frame.function];
    let module = function.module.map(|module| &profile.modules[module]);
    let is_bridge = module.is_some_and(|module| BRIDGES.iter().any(|prefix| module.name().starts_with(prefix)));
    let path = profile.file_of(frame).map_or("", |file| &profile.files[file].path);
    // The interpreter has its headers from its source tree, and an extension from the installation.
    let in_header = path.contains(if function.layer == Layer::Interpreter { "Include/" } else { "/include/python" });
    match function.layer {
        _ if function.flags.contains(FunctionFlags::GLUE) => Role::Glue,
        _ if function.is_state() && function.name == state::JIT_COMPILE => Role::Compiler,
        Layer::Python | Layer::PyPyJit if path.starts_with("<frozen importlib._bootstrap") => Role::Import,
        Layer::Python | Layer::PyPyJit => Role::Python,
        _ if in_header && frame.flags.contains(FrameFlags::INLINED) => Role::Accessor,
        Layer::Interpreter => Role::Interpreter,
        _ if is_bridge => Role::Interpreter,
        _ if function.is_state() => Role::Support,
        _ if profile.system_module(function).is_some() || function.name == "_start" => Role::Startup,
        _ => Role::Code,
    }
}
