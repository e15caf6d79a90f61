//! The default view: interpreter plumbing is folded away, and the interpreter's own work at the leaf stays.

use crate::restack::NewStacks;
use crate::*;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// Shown always, and shows that the plumbing above it only passed a call on.
    Code,
    Python,
    /// The C library and states: the interpreter frames above them did the work that needed them.
    Support,
    Interpreter,
    Glue,
    /// What runs `main` or a thread. It says nothing once Python frames follow.
    Startup,
}

/// A stack under both readings of its pending plumbing.
#[derive(Clone, Copy, Default)]
struct Folded {
    /// The stack that stays if more code follows.
    settled: Option<StackId>,
    /// The same, with the interpreter's frames since then.
    working: Option<StackId>,
    only_startup: bool,
}

pub fn fold_plumbing(mut profile: Profile) -> Profile {
    let roles = profile.frames.map(|frame| role(&profile, &profile.functions[frame.function]));
    let mut stacks = NewStacks::default();
    let mut child = |parent, frame| stacks.child(parent, frame);

    let mut folded: Table<StackId, Folded> = Table::default();
    for (_, &Stack { parent, frame }) in profile.stacks.iter() {
        let above = parent.map_or(Folded { only_startup: true, ..Folded::default() }, |parent| folded[parent]);
        let settle = |stack| Folded { settled: Some(stack), working: Some(stack), only_startup: false };
        folded.push(match roles[frame] {
            Role::Python if above.only_startup => settle(child(None, frame)),
            Role::Python | Role::Code => settle(child(above.settled, frame)),
            Role::Startup if above.only_startup => Folded { only_startup: true, ..settle(child(above.working, frame)) },
            Role::Support | Role::Startup => settle(child(above.working, frame)),
            Role::Interpreter => Folded { working: Some(child(above.working, frame)), ..above },
            Role::Glue => above,
        });
    }

    let mut leaves = profile.stacks.map(|_| None);
    for sample in &mut profile.samples {
        sample.stack = *leaves[sample.stack].get_or_insert_with(|| {
            let frame = profile.stacks[sample.stack].frame;
            match folded[sample.stack].working {
                Some(stack) if roles[frame] != Role::Glue => stack,
                above => child(above, frame),
            }
        });
    }
    profile.stacks = stacks.finish();
    profile
}

fn role(profile: &Profile, function: &Function) -> Role {
    let system = function.module.is_some_and(|module| profile.modules[module].flags.contains(ModuleFlags::SYSTEM));
    match function.layer {
        _ if function.flags.contains(FunctionFlags::GLUE) => Role::Glue,
        Layer::Python | Layer::PyPyJit => Role::Python,
        Layer::Interpreter => Role::Interpreter,
        _ if function.is_state() => Role::Support,
        _ if system || function.name == "_start" => Role::Startup,
        _ => Role::Code,
    }
}
