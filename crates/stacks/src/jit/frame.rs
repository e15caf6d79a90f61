//! Frames of generated code.

use std::path::PathBuf;

use profile::{Frame, FrameFlags, FrameId, Function, FunctionFlags, Layer, Module, ModuleId};

use crate::catalog::Catalog;

/// Names what CPython's own JIT has compiled, until that is merged with the Python frame which it runs.
pub const PYTHON_JIT: &str = "[python jit]";

/// One function of generated code, before it is interned.
pub struct GeneratedFrame {
    pub function: Function,
    pub defined_in: Option<PathBuf>,
    pub file: Option<PathBuf>,
    pub line: u32,
    pub flags: FrameFlags,
}

impl GeneratedFrame {
    pub fn intern(self, catalog: &mut Catalog, module: ModuleId) -> FrameId {
        let mut file = |path: Option<PathBuf>| path.map(|path| catalog.file(&path));
        let (defined_in, file) = (file(self.defined_in), file(self.file.filter(|_| self.line > 0)));
        let function = catalog.builder.function(Function { module: Some(module), file: defined_in, ..self.function });
        catalog.builder.frame(Frame { function, file, line: self.line, flags: self.flags })
    }
}

pub fn module_named(catalog: &mut Catalog, name: &str) -> ModuleId {
    catalog.builder.module(Module { path: name.into(), ..Module::default() })
}

/// Trampolines that `python -X perf` puts around each Python frame say nothing that the frame does not.
pub fn listed_function(name: &str) -> Function {
    match name.strip_prefix("py::") {
        Some(rest) if rest.starts_with("jit") && !rest.contains('/') => Function::new(PYTHON_JIT, Layer::Jit),
        Some(_) => Function { flags: FunctionFlags::GLUE, ..Function::new("perf trampoline", Layer::Interpreter) },
        None => Function::new(name, Layer::Jit),
    }
}
