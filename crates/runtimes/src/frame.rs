//! Frames as values. They mirror the rows of a profile, with shared references in place of ids.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

use binary::symbols::{Name, SourceFrame};
use profile::{FrameFlags, FunctionFlags, Layer, state};
use rustc_hash::FxHashMap;

use crate::sources::SourceFile;

/// See [`profile::Function`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub name: String,
    pub full_name: Option<String>,
    pub layer: Layer,
    pub module: Option<Rc<profile::Module>>,
    pub file: Option<Rc<SourceFile>>,
    pub line: u32,
    pub flags: FunctionFlags,
}

/// See [`profile::Frame`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub function: Rc<Function>,
    pub file: Option<Rc<SourceFile>>,
    pub line: u32,
    pub flags: FrameFlags,
}

impl Function {
    pub fn new(name: impl Into<String>, layer: Layer) -> Self {
        let flags = FunctionFlags::empty();
        Self { name: name.into(), full_name: None, layer, module: None, file: None, line: 0, flags }
    }

    /// The function of a [state], by its bracketed name.
    pub fn state(name: &str) -> Self {
        let profile::Function { name, layer, flags, .. } = state::function(name);
        Self { flags, ..Self::new(name, layer) }
    }

    /// Code whose name is not known. `label` says what kind it is.
    pub fn unnamed(label: &str, layer: Layer) -> Self {
        Self { flags: FunctionFlags::UNNAMED, ..Self::new(label, layer) }
    }

    pub fn module_name(&self) -> &str {
        self.module.as_ref().map_or("", |module| module.name())
    }

    /// Whether it belongs to the C library or one of its kin.
    pub fn is_system(&self) -> bool {
        self.module.as_ref().is_some_and(|module| module.flags.contains(profile::ModuleFlags::SYSTEM))
    }
}

impl Frame {
    /// A frame with no place in any source.
    pub fn of(function: impl Into<Rc<Function>>) -> Self {
        Self { function: function.into(), file: None, line: 0, flags: FrameFlags::empty() }
    }

    /// A frame in the file that its function is defined in.
    pub fn at_line(function: &Rc<Function>, line: u32) -> Self {
        let line = if function.file.as_ref().is_none_or(|file| file.has_lines) { line } else { 0 };
        Self { file: function.file.clone(), line, ..Self::of(function.clone()) }
    }

    /// The frame of a [state]. It is the same one each time, which caches by identity rely on to stay small.
    pub fn state(name: &'static str) -> Rc<Self> {
        thread_local!(static STATES: RefCell<FxHashMap<&'static str, Rc<Frame>>> = RefCell::default());
        let new = || Rc::new(Self::of(Function::state(name)));
        STATES.with_borrow_mut(|states| states.entry(name).or_insert_with(new).clone())
    }

    /// `[kernel]`, with the way in which the thread entered it.
    pub fn kernel(is_system_call: bool) -> Rc<Self> {
        thread_local!(static FRAMES: [Rc<Frame>; 2] = [FrameFlags::PAGE_FAULT, FrameFlags::SYSTEM_CALL]
            .map(|flags| Rc::new(Frame { flags, ..Frame::clone(&Frame::state(state::KERNEL)) })));
        FRAMES.with(|frames| frames[usize::from(is_system_call)].clone())
    }
}

/// Machine code as a runtime names it, before its source files are looked up.
#[derive(Clone, Debug, Default)]
pub struct NamedFrame {
    pub source: SourceFrame,
    /// Missing in ordinary native code, whose layer depends on the module and whose sources may have been moved.
    pub layer: Option<Layer>,
    pub function_flags: FunctionFlags,
    pub flags: FrameFlags,
}

impl From<SourceFrame> for NamedFrame {
    fn from(source: SourceFrame) -> Self {
        Self { source, ..Self::default() }
    }
}

impl NamedFrame {
    /// A name that was recovered from a stripped module's data.
    pub fn inferred(name: impl Into<String>) -> Self {
        let source = SourceFrame { name: Some(Name { short: name.into(), full: None }), ..SourceFrame::default() };
        Self { source, function_flags: FunctionFlags::INFERRED, ..Self::default() }
    }

    /// A Python function that was compiled ahead of time, and has lost its lines.
    pub fn compiled_python(name: String) -> Self {
        let source = SourceFrame { name: Some(Name { short: name, full: None }), ..SourceFrame::default() };
        Self { source, layer: Some(Layer::Python), flags: FrameFlags::COMPILED, ..Self::default() }
    }

    /// Generated code that does what the interpreter would have done. The lines of its C would help no one.
    pub fn of_runtime(frame: &SourceFrame) -> Self {
        let source = SourceFrame { name: frame.name.clone(), ..SourceFrame::default() };
        Self { source, layer: Some(Layer::Interpreter), ..Self::default() }
    }

    pub fn glue_if(mut self, is_glue: bool) -> Self {
        self.function_flags |= if is_glue { FunctionFlags::GLUE } else { FunctionFlags::empty() };
        self
    }

    /// `unnamed` has the module and the layer, and the name to use if this frame has none.
    pub fn into_frame(self, unnamed: Function, mut file: impl FnMut(&Path) -> Rc<SourceFile>) -> Frame {
        let SourceFrame { name, defined_in, first_line, file: path, line, .. } = self.source;
        let function = match name {
            Some(name) => Function { name: name.short, full_name: name.full, flags: self.function_flags, ..unnamed },
            None => unnamed,
        };
        let (layer, defined_in) = (self.layer.unwrap_or(function.layer), defined_in.as_deref().map(&mut file));
        let function = Rc::new(Function { layer, file: defined_in, line: first_line, ..function });
        Frame { function, file: path.as_deref().filter(|_| line > 0).map(file), line, flags: self.flags }
    }
}
