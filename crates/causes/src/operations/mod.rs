//! What a library was doing, in the words of its user: `np.add`, `DataFrame.merge`, `aten::mm`.
//!
//! An operation is the function through which the user's code entered a library. What the library calls in turn is
//! part of it, except for PyTorch's operators and backward nodes, which nest as they do in its own profiler.

mod builtins;
mod numpy;
mod torch;
mod word;

use profile::{FunctionId, Layer, Profile, Stack, StackId, Table, state};
use rustc_hash::FxHashMap;

pub use word::is_internal;
use word::{Rank, Role};

/// How far above its loop the call of a ufunc may be.
const LOOP_DEPTH: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Operation {
    pub name: String,
    /// The package or shared library. Empty for what is built into Python.
    pub library: String,
    /// Whether the name says all that there is to say, so that the functions below it add nothing.
    pub is_primitive: bool,
}

/// Profiles with the same functions give an operation the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OperationId(u32);

pub struct Operations {
    operations: Vec<Operation>,
    /// Each operation in progress, with the position here of the one that it is part of.
    links: Vec<(Option<u32>, OperationId)>,
    positions: Table<StackId, Position>,
}

#[derive(Clone, Copy, Default)]
struct Position {
    link: Option<u32>,
    mode: Mode,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Mode {
    /// No code of the user's has been seen.
    #[default]
    Outside,
    Users,
    /// The innermost operation stands in until a frame with a better name comes.
    Opening(Rank),
    Inside,
}

impl Operations {
    pub fn new(profile: &Profile) -> Self {
        let (mut operations, mut ids) = (Vec::<Operation>::new(), FxHashMap::default());
        let words = profile.functions.map(|function| {
            let (role, operation) = word::of(profile, function)?;
            let id = *ids.entry((operation.name.clone(), operation.library.clone())).or_insert_with(|| {
                operations.push(operation.clone());
                OperationId(operations.len() as u32 - 1)
            });
            // A function of NumPy may have a part in Python and a part in C.
            operations[id.0 as usize].is_primitive |= operation.is_primitive;
            Some((role, id))
        });
        let is_users = profile.frames.map(|frame| profile.is_users(frame));
        let words =
            profile.frames.map(|frame| words[frame.function].filter(|_| !word::is_inlined_native(profile, frame)));
        let ufuncs = ufuncs(profile, |stack| words[profile.stacks[stack].frame]);

        let mut found = Self { operations, links: Vec::new(), positions: Table::default() };
        let mut known = FxHashMap::default();
        for (id, &Stack { parent, frame }) in profile.stacks.iter() {
            let above = parent.map(|parent| found.positions[parent]).unwrap_or_default();
            let settled = match above.mode {
                Mode::Opening(_) => above.link.and_then(|link| found.links[link as usize].0),
                _ => above.link,
            };
            let word = ufuncs.get(&id).copied().flatten().map(|name| (Role::Entry(Rank::Public), name));
            let opened = match (word.or(words[frame]), above.mode) {
                _ if is_users[frame] => Err(Position { link: settled, mode: Mode::Users }),
                (Some((Role::Nested, name)), Mode::Inside) if found.at(above.link) == Some(name) => Err(above),
                (Some((Role::Nested, name)), _) => Ok((name, Rank::Public)),
                (Some((role, name)), Mode::Users) => Ok((name, role.rank())),
                (Some((role, name)), Mode::Opening(rank)) if role.replaces(rank) => Ok((name, role.rank())),
                _ => Err(above),
            };
            let position = opened.map(|(name, rank)| {
                let link = *known.entry((settled, name)).or_insert_with(|| {
                    found.links.push((settled, name));
                    found.links.len() as u32 - 1
                });
                Position {
                    link: Some(link),
                    mode: if rank == Rank::Public { Mode::Inside } else { Mode::Opening(rank) },
                }
            });
            found.positions.push(position.unwrap_or_else(|unchanged| unchanged));
        }
        found
    }

    pub fn get(&self, id: OperationId) -> &Operation {
        &self.operations[id.0 as usize]
    }

    /// The operation that was running. There is none in the user's own code, also where a library has called that.
    pub fn innermost(&self, stack: StackId) -> Option<OperationId> {
        let Position { link, mode } = self.positions[stack];
        self.at(link).filter(|_| mode != Mode::Users)
    }

    /// Whether the user's own code was running, or the interpreter on its behalf.
    pub fn is_users(&self, stack: StackId) -> bool {
        self.positions[stack].mode == Mode::Users
    }

    /// All operations in progress, the innermost first.
    pub fn enclosing(&self, stack: StackId) -> impl Iterator<Item = OperationId> {
        let links = std::iter::successors(self.positions[stack].link, |&link| self.links[link as usize].0);
        links.map(|link| self.links[link as usize].1)
    }

    /// The backward node on whose behalf an operator ran.
    pub fn backward_node(&self, stack: StackId) -> Option<OperationId> {
        self.enclosing(stack).find(|&id| torch::is_node(self.get(id)))
    }

    fn at(&self, link: Option<u32>) -> Option<OperationId> {
        link.map(|link| self.links[link as usize].1)
    }
}

/// All ufuncs share their dispatch, and only the loop has a name. A call gets that name if no other was seen below it.
fn ufuncs(
    profile: &Profile,
    word: impl Fn(StackId) -> Option<(Role, OperationId)>,
) -> FxHashMap<StackId, Option<OperationId>> {
    let mut names = FxHashMap::default();
    for (id, stack) in profile.stacks.iter() {
        let Some((Role::Loop, name)) = word(id) else { continue };
        let callers = std::iter::successors(stack.parent, |&caller| profile.stacks[caller].parent).take(LOOP_DEPTH);
        let mut callers = callers.filter_map(|caller| Some((caller, word(caller)?.0)));
        if let Some((call, Role::Ufunc)) = callers.find(|(_, role)| matches!(role, Role::Ufunc | Role::Loop)) {
            names.entry(call).or_insert(Some(name)).take_if(|&mut known| known != name);
        }
    }
    names
}

/// One step of a call path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub function: FunctionId,
    /// The name that the library's user knows it by, where that is not the function's own.
    pub name: Option<String>,
}

/// A call path without the machinery of NumPy, PyTorch and the built-in functions, and with their operations named.
/// The flag says whether it ends at such an operation.
pub fn steps(profile: &Profile, path: &[FunctionId]) -> (Vec<Step>, bool) {
    let (mut steps, mut is_closed) = (Vec::<Step>::new(), false);
    for &id in path {
        let function = &profile.functions[id];
        let word = word::of(profile, function).filter(|(_, operation)| operation.is_primitive && !function.is_state());
        match word {
            _ if function.layer.is_python() && !is_closed && word.is_none()
                || profile.is_users(&profile::Frame::of(id)) =>
            {
                is_closed = false;
                steps.push(Step { function: id, name: None });
            }
            Some((role, operation)) if role == Role::Nested || role.rank() == Rank::Public && !is_closed => {
                is_closed = true;
                let is_interpreters = |step: &mut Step| {
                    step.name.is_none() && profile.functions[step.function].layer == Layer::Interpreter
                };
                while steps.pop_if(is_interpreters).is_some() {}
                if steps.last().is_none_or(|last| last.name.as_ref() != Some(&operation.name)) {
                    steps.push(Step { function: id, name: Some(operation.name) });
                }
            }
            _ if is_closed || word::is_machinery(profile, function) => {}
            _ => steps.push(Step { function: id, name: None }),
        }
    }
    let is_trivial = |step: &mut Step| {
        let function = &profile.functions[step.function];
        let is_small = function.layer == Layer::Interpreter && crate::evidence::is_small_step(&function.name);
        step.name.is_none() && (is_small || function.name == state::THINNED)
    };
    while steps.pop_if(is_trivial).is_some() {}
    (steps, is_closed)
}
