//! Code that a program generates while it runs, as its compiler describes it: by GDB's JIT interface, a perf map or a
//! jitdump file.

pub(crate) mod jitdump;
mod listings;
mod object;
mod objects;
pub(crate) mod perf_map;
mod registered;

use binary::symbols::Name;
use profile::{FunctionFlags, Layer};

pub(crate) use listings::Listings;
pub(crate) use object::{Linked, link};
pub(crate) use objects::{Object, Objects};
pub(crate) use registered::AnyCompiler;
pub use registered::find_list;

use crate::frame::NamedFrame;

/// Names what CPython's own JIT has compiled, until that is merged with the Python frame which it runs.
pub(crate) const PYTHON_JIT: &str = "[python jit]";
const MODULE: &str = "[jit]";

/// Trampolines that `python -X perf` puts around each Python frame say nothing that the frame does not.
fn recognise_python(mut frame: NamedFrame) -> NamedFrame {
    let Some(Name { short, .. }) = &mut frame.source.name else { return frame };
    match short.strip_prefix("py::") {
        Some(rest) if rest.starts_with("jit") && !rest.contains('/') => *short = PYTHON_JIT.into(),
        Some(_) => {
            *short = "perf trampoline".into();
            (frame.layer, frame.function_flags) = (Some(Layer::Interpreter), FunctionFlags::GLUE);
        }
        None => {}
    }
    frame
}
