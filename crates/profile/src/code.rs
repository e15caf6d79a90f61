//! What ran: modules, source files, functions and frames.
//!
//! These types are stored as they are declared. See [`crate::recording`] before changing one.

use bitflags::bitflags;
use serde::{Deserialize, Serialize};

use crate::{FileId, FunctionId, ModuleId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Layer {
    Python,
    Cython,
    Native,
    Numba,
    PyPyJit,
    /// Code from any other just-in-time compiler.
    Jit,
    Interpreter,
    Kernel,
    /// Time whose code is not known.
    Other,
    /// Not stored: readers give it to the states of a thread that waits.
    OffCpu,
}

impl Layer {
    pub const ALL: [Layer; 10] = [
        Self::Python,
        Self::Cython,
        Self::Native,
        Self::Numba,
        Self::PyPyJit,
        Self::Jit,
        Self::Interpreter,
        Self::Kernel,
        Self::Other,
        Self::OffCpu,
    ];

    /// Whether an interpreter keeps the frame. Numba's code has Python source too, but no such frame.
    pub fn is_python(self) -> bool {
        matches!(self, Self::Python | Self::PyPyJit)
    }

    /// Whether it is written like Python, and compiled ahead of time without an interpreter's frames.
    pub fn is_compiled_python(self) -> bool {
        self == Self::Cython
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Python => "Python",
            Self::Cython => "Cython",
            Self::Native => "native",
            Self::Numba => "Numba",
            Self::PyPyJit => "PyPy JIT",
            Self::Jit => "JIT",
            Self::Interpreter => "interpreter",
            Self::Kernel => "kernel",
            Self::Other => "other",
            Self::OffCpu => "off CPU",
        }
    }
}

/// An executable, a shared library or a piece of generated code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Module {
    pub path: String,
    pub build_id: Vec<u8>,
    pub flags: ModuleFlags,
}

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub struct ModuleFlags: u32 {
        /// It has a full symbol table, and not only exported names.
        const SYMBOLS = 1;
        const LINES = 1 << 1;
        const UNWIND_TABLES = 1 << 2;
        /// The C library, the loader and their kin, which every program has.
        const SYSTEM = 1 << 3;
        /// Go's linker made it, so a C compiler's options are no cure for what it lacks.
        const GO = 1 << 4;
        /// Its C was generated from Python without a trace of the lines, so no option of the C compiler brings them.
        const TRANSLATED = 1 << 5;
    }
}

impl Module {
    pub fn name(&self) -> &str {
        base_name(&self.path)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceFile {
    /// Bytes that are not UTF-8 are written as `\xNN`.
    pub path: String,
    pub source: Source,
}

impl SourceFile {
    pub fn name(&self) -> &str {
        base_name(&self.path)
    }
}

/// Why no file has a text, if the user has asked for that.
pub const NO_SOURCE: &str = "it was recorded with --no-source";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Source {
    /// The file's bytes, in its own encoding.
    Bytes(Vec<u8>),
    /// Why there is no text, as a phrase: "the file was not found".
    Unavailable(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Function {
    /// As the author wrote it: `Vector.norm`, `physics::integrate<20011>`.
    pub name: String,
    /// With parameters and every template argument, where that says more than `name`.
    pub full_name: Option<String>,
    pub layer: Layer,
    pub module: Option<ModuleId>,
    /// Where it is defined.
    pub file: Option<FileId>,
    /// Its first line, or 0.
    pub line: u32,
    pub flags: FunctionFlags,
}

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub struct FunctionFlags: u32 {
        /// A bracketed [state](crate::state), not code.
        const STATE = 1;
        /// The name is only a place, `module+0xSTART`.
        const UNNAMED = 1 << 1;
        /// The name was recovered from a stripped module's data.
        const INFERRED = 1 << 2;
        /// A wrapper or dispatcher that only passes a call on. Default views show it only at the leaf.
        const GLUE = 1 << 3;
    }
}

impl Function {
    pub fn new(name: impl Into<String>, layer: Layer) -> Self {
        let flags = FunctionFlags::empty();
        Self { name: name.into(), full_name: None, layer, module: None, file: None, line: 0, flags }
    }

    pub fn is_state(&self) -> bool {
        self.flags.contains(FunctionFlags::STATE)
    }
}

/// A function at one of its lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub function: FunctionId,
    pub file: Option<FileId>,
    /// Counted from 1; 0 is unknown.
    pub line: u32,
    pub flags: FrameFlags,
}

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub struct FrameFlags: u32 {
        const INLINED = 1;
        /// The runtime does not keep its position current here.
        const APPROXIMATE_LINE = 1 << 1;
        /// Python code that ran as machine code.
        const COMPILED = 1 << 2;
        /// On the root of a worker's stack: it has no caller because several threads may have asked for the work.
        const SEVERAL_CALLERS = 1 << 3;
        /// In a task's stack, the frame is not the task's but has called its event loop.
        const RUNS_LOOP = 1 << 8;
        /// Not stored: a view that hides the reason for a wait keeps [it](crate::state::Wait::flags) in the leaf.
        const WAIT = 0xf << 27;
        /// On `[kernel]`: the instruction above it was a system call.
        const SYSTEM_CALL = 1 << 12;
        /// On `[kernel]`: it was any other instruction.
        const PAGE_FAULT = 1 << 13;
        /// The instruction checks an index, or wraps a negative one, in code that a compiler added to the line.
        const BOUNDS_CHECK = 1 << 14;
        /// Not stored: a view puts it on the leaf of a stack that waited in MPI, whose call it may hide.
        const WAITS_IN_MPI = 1 << 31;
    }
}

impl Frame {
    /// A frame with no place in any source.
    pub fn of(function: FunctionId) -> Self {
        Self { function, file: None, line: 0, flags: FrameFlags::empty() }
    }
}

/// The instructions of one hot function.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MachineCode {
    pub function: FunctionId,
    pub module: ModuleId,
    /// As in [`Sample::address`](crate::Sample::address).
    pub address: u64,
    pub bytes: Vec<u8>,
    /// Ascending. Each entry holds until the next.
    pub lines: Vec<CodeLine>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CodeLine {
    pub offset: u32,
    pub file: Option<FileId>,
    pub line: u32,
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
