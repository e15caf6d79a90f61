//! The cause that a stack proves. Each frame gives a [`Sign`], and a stack is read from its root to its leaf.

mod cpython;
mod libraries;
mod sign;

use profile::{Cause, Profile, StackId, Table};

use sign::Sign;

/// What a stack shows up to one of its frames.
#[derive(Clone, Copy, Default)]
pub struct Finding {
    /// A cause that holds for everything below, such as an import.
    lasting: Option<Cause>,
    /// The cause if the stack ends here.
    current: Option<Cause>,
    within: Within,
    /// Without a Python frame above, native code that calls the interpreter only starts or ends it.
    has_python: bool,
}

/// The kind of code that is running, which decides what the next frame means.
#[derive(Clone, Copy, Default, PartialEq)]
enum Within {
    #[default]
    Unknown,
    /// The eval loop, and the functions that find out what an instruction is to do.
    Eval,
    /// One small step of the interpreter.
    Step,
    /// The work of a built-in function, such as a sort.
    Builtin,
    Compiled,
    /// Compiled code has called the interpreter.
    Objects,
    /// An array is being made of objects or turned into them, with parts of the dispatch as helpers.
    Conversion,
    Dispatch,
    /// Dispatch that looks at an argument.
    Discovery,
    /// Numba's dispatch, which calls much other code and ends only at the compiled function.
    Entry,
    /// All that this calls, short of Python code, has the same cause.
    Settled,
}

/// Whether this function of the interpreter is one of those that any line of Python may need.
pub fn is_small_step(name: &str) -> bool {
    matches!(cpython::sign(name), Sign::Passing | Sign::Step | Sign::Settled(Cause::Allocation))
}

pub fn of_stacks(profile: &Profile) -> Table<StackId, Finding> {
    let signs = sign::of_frames(profile);
    let mut allocates = profile.frames.map(|_| false);
    for stack in profile.stacks.rows().iter().filter(|stack| signs[stack.frame] == Sign::Settled(Cause::Allocation)) {
        stack.parent.into_iter().for_each(|parent| allocates[profile.stacks[parent].frame] = true);
    }
    let mut findings: Table<StackId, Finding> = Table::default();
    for stack in profile.stacks.rows() {
        let above = stack.parent.map(|parent| findings[parent]).unwrap_or_default();
        // Where a line makes or frees an array, dropping the last reference is the first step of freeing it.
        let frees = signs[stack.frame] == Sign::Compiled(Some(Cause::ReferenceCounting))
            && stack.parent.is_some_and(|parent| allocates[profile.stacks[parent].frame]);
        findings.push(above.then(if frees { Sign::Settled(Cause::Allocation) } else { signs[stack.frame] }));
    }
    findings
}

impl Finding {
    pub fn cause(self) -> Option<Cause> {
        self.lasting.into_iter().chain(self.current).min()
    }

    fn then(self, sign: Sign) -> Self {
        use Within::*;
        let to = |within, current| Self { within, current, ..self };
        let lasting = |cause| Self { lasting: self.lasting.into_iter().chain([cause]).min(), ..self };
        let (overhead, objects) = (Some(Cause::CallOverhead), Some(Cause::PythonObjects));
        match (sign, self.within) {
            (Sign::Neutral, _) => self,
            (Sign::Lasting(cause), _) => lasting(cause),
            (Sign::Kernel(cause), _) => to(Unknown, cause),
            (Sign::Gap, _) => to(Unknown, None),
            (Sign::Generated, _) => to(Compiled, None),
            (_, Entry) => self,
            (Sign::Python(cause), _) => Self { has_python: true, ..to(Eval, cause) },
            (Sign::Wrapper, _) => Self { has_python: true, ..to(Dispatch, overhead) },
            (_, Settled) => self,
            (Sign::Entry, _) => to(Entry, overhead),
            (Sign::Compiled(cause), _) => to(Compiled, cause),
            (Sign::Conversion, _) | (Sign::Discovery, Discovery) | (Sign::Element, Compiled | Objects) => {
                to(Conversion, objects)
            }
            (Sign::Dispatch | Sign::Discovery | Sign::Element, Conversion) => self,
            (Sign::Discovery, _) => to(Discovery, overhead),
            (Sign::Dispatch | Sign::Element, _) => to(Dispatch, overhead),
            (Sign::Helper, _) => to(Objects, objects),
            // Clearing or moving the data of a result grows with its size, unlike the rest of making it.
            (Sign::Settled(Cause::Copying), Dispatch | Discovery) => to(Settled, Some(Cause::Copying)),
            (_, Dispatch | Discovery | Objects | Conversion) => self,
            (Sign::Search | Sign::Passing | Sign::Step | Sign::Builtin, Compiled) if self.has_python => {
                to(Objects, objects)
            }
            (Sign::Settled(cause), _) => to(Settled, Some(cause)),
            // The comparisons may be Python code, and are part of the search all the same.
            (Sign::Search, _) => lasting(Cause::LinearSearch),
            (Sign::Step, Eval) => to(Step, self.current),
            (Sign::Builtin, Eval) => to(Builtin, None),
            (Sign::Threading, _) => to(Settled, None),
            (Sign::System, Compiled) => to(Compiled, None),
            (Sign::Passing | Sign::Step | Sign::Builtin | Sign::System, _) => self,
        }
    }
}
