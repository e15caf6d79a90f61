//! What kind of thread a stack is from, by the frames that it starts with.

use profile::{FunctionFlags, Layer};
use runtimes::{Function, executors};

use crate::interner::Stack;

/// These start threads and make them wait on behalf of any library.
const LANGUAGE_LIBRARIES: [&str; 2] = ["libstdc++", "libc++"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lineage {
    /// Only the C library and states so far.
    Starting,
    /// A process's first thread, or one that Python has started.
    Ordinary,
    /// A native library has started it.
    Native,
    /// It serves a Python executor, or is in a process that `multiprocessing` has started.
    Serving,
}

impl Lineage {
    const ALL: [Self; 4] = [Self::Starting, Self::Ordinary, Self::Native, Self::Serving];

    pub fn of(stack: &Stack) -> Self {
        let step = |above: u8, function: &Function| Self::ALL[usize::from(above)].below(function) as u8;
        Self::ALL[usize::from(stack.fold(Self::Starting as u8, step))]
    }

    fn below(self, function: &Function) -> Self {
        let is_python = function.layer.is_python();
        match self {
            _ if is_python && (executors::served_by(function).is_some() || executors::starts_process(function)) => {
                Self::Serving
            }
            Self::Starting if is_support(function) => Self::Starting,
            Self::Starting if is_library(function) && function.name != "_start" => Self::Native,
            Self::Starting => Self::Ordinary,
            // In a stripped custom executable, the interpreter's own start of a thread can pass for a library's.
            Self::Native if is_python && function.name.ends_with("_bootstrap") => Self::Ordinary,
            same => same,
        }
    }
}

/// Whether it is a state, or code that every library uses.
pub fn is_support(function: &Function) -> bool {
    function.flags.contains(FunctionFlags::STATE)
        || function.is_system()
        || LANGUAGE_LIBRARIES.iter().any(|start| function.module_name().starts_with(start))
}

/// Whether it is compiled code that belongs to one library in particular.
pub fn is_library(function: &Function) -> bool {
    function.module.is_some()
        && !function.layer.is_python()
        && function.layer != Layer::Interpreter
        && !is_support(function)
}
