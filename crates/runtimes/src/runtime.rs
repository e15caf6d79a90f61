//! What a runtime implements to have its frames named and merged.
//!
//! State has three lifetimes. A [`Runtime`] lasts for the recording. [`BinaryData`] belongs to one file, and is shared by
//! all processes that load it. An [`Interpreter`] or a [`Compiler`] belongs to one process.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use binary::Binary;
use binary::symbols::SourceFrame;
use profile::{Layer, Note};
use protocol::record::PythonEntry;
use unwind::{Hooks, NativeFrame, StackView, UnwindCache, Walk};

use crate::context::Context;
use crate::frame::{Frame, NamedFrame};
use crate::locate::{Host, LoadedModule, Locator};
use crate::merge::Step;
use crate::module::{AddressSpace, Region};
use crate::raw::{Code, JitLog, RawStack};

pub trait Runtime {
    /// Called once for each file. Work that takes long belongs in the first question that needs it.
    fn load(&self, context: &Context, binary: &Binary) -> Option<Rc<dyn BinaryData>>;

    /// Finds an interpreter in a module that a running process has just loaded. It must not wait.
    fn locate(&self, _module: &LoadedModule, _host: &Arc<dyn Host>) -> Option<Box<dyn Locator>> {
        None
    }

    /// Does beforehand what would make [`Self::locate`] slow, if `executable` is this runtime's.
    fn prepare(&self, _executable: &Path, _host: &dyn Host) {}

    /// The note for one of the [codes](protocol::record::note) that this runtime's part of the agent sends.
    fn agent_note(&self, _code: u32, _details: &[u8]) -> Option<Note> {
        None
    }

    /// Whether a file's name alone shows it to be the library of an interpreter.
    fn is_library(&self, _name: &str) -> bool {
        false
    }
}

/// What a runtime knows about one file. Addresses are SVMAs.
pub trait BinaryData {
    /// The runtime as it runs in a process that has loaded the file.
    fn attach(self: Rc<Self>, _context: &Context, _region: &Region) -> Option<Instance> {
        None
    }

    /// Looks at a stack before an address in it is first named. Tells whether names that were given so far may now change.
    fn observe(&self, _binary: &Binary, _svma: u64, _sighting: &Sighting) -> bool {
        false
    }

    /// The function at an address and the callees inlined there, if they are not what symbols and DWARF say.
    fn frames(&self, _binary: &Binary, _svma: u64, _symbolized: &[SourceFrame]) -> Option<Vec<NamedFrame>> {
        None
    }

    /// Whether [`Self::frames`] gives other lines than DWARF does.
    fn translates_lines(&self, _binary: &Binary) -> bool {
        false
    }

    /// Whether the file was generated from Python source, and no build of it can give the lines of that.
    fn has_lost_lines(&self, _binary: &Binary) -> bool {
        false
    }

    /// What an address is, if the file's code links Python frames of its own into the interpreter's list. `return_svma` is
    /// where its function returns to, if that is in the same file.
    fn compiled(&self, _binary: &Binary, _svma: u64, _return_svma: Option<u64>) -> Option<Compiled> {
        None
    }

    /// The layer of the frames at an address that have none of their own. `function` is the outermost.
    fn layer(&self, _binary: &Binary, _svma: u64, _function: &SourceFrame) -> Option<Layer> {
        None
    }

    /// The [state](profile::state) that a thread is in while this address is on its stack.
    fn state(&self, _binary: &Binary, _svma: u64) -> Option<&'static str> {
        None
    }

    /// Whether the file holds an interpreter's loop and its global variables.
    fn has_interpreter(&self) -> bool {
        false
    }
}

pub enum Compiled {
    /// The code of a Python function, with its dotted name if that is known.
    Body(Option<String>),
    Runtime,
}

/// A stack in which one module has frames.
pub struct Sighting<'a> {
    pub sample: &'a Sample<'a>,
    /// Innermost first.
    pub native: &'a [NativeFrame],
    pub region: &'a Region,
}

pub enum Instance {
    Interpreter(Box<dyn Interpreter>),
    Compiler(Box<dyn Compiler>),
}

/// One raw stack, with the copies brought up to date.
pub struct Sample<'a> {
    pub raw: &'a RawStack,
    /// Root first.
    pub entries: &'a [PythonEntry],
    pub stack: &'a StackView<'a>,
    pub space: &'a AddressSpace,
}

/// Unwinds one sample, with an interpreter's help.
pub struct Unwinder<'a> {
    pub walk: &'a mut Walk,
    pub cache: &'a mut UnwindCache,
}

impl Unwinder<'_> {
    /// The native frames, innermost first.
    pub fn unwind(&mut self, sample: &Sample, hooks: &mut impl Hooks) -> &[NativeFrame] {
        self.walk.unwind(sample.space, sample.stack, sample.raw.registers, hooks, self.cache);
        &self.walk.frames
    }
}

/// A runtime that keeps frames of its own beside the native stack. A process has at most one.
pub trait Interpreter {
    /// Unwinds the native stack, and adds its frames and the interpreter's to `steps`, root first.
    fn merge(&mut self, sample: &Sample, unwinder: &mut Unwinder, steps: &mut Vec<Step>);

    /// The frame of a [`Step::Python`].
    fn frame(&self, _code: u64, _position: i32) -> Option<Rc<Frame>> {
        None
    }

    fn add_code(&mut self, code: &Code);

    /// The code with this key will not be described again.
    fn pin_code(&mut self, key: u64);

    fn add_jit_log(&mut self, _log: &JitLog) {}

    /// Tells what its [`Locator`] has found, which is nothing if that has failed.
    fn set_located(&mut self, _found: Option<&walk::Interpreter>) {}

    /// Whether code outside every module, called by its loop, is the running Python frame in compiled form.
    fn has_jit(&self) -> bool {
        false
    }
}

/// A runtime that registers the code which it generates through GDB's JIT interface.
pub trait Compiler {
    /// What its code's module is called, such as `[jit]`.
    fn module_name(&self) -> &'static str;

    fn load_object(&self, object: &Binary) -> Rc<dyn BinaryData>;

    /// Adds a state to a stack, root first, that is inside the compiler.
    fn mark_compiling(&mut self, frames: &mut Vec<Rc<Frame>>);
}
