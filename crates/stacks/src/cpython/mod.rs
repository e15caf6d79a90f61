//! CPython as a runtime: recognising it, naming its frames, and merging them with the native stack.

mod code;
mod detect;
mod eval;
mod instance;
mod layer;
mod merge;
mod pairing;
pub mod qualified;

use std::cell::OnceCell;
use std::rc::Rc;

use walk::cpython::Version;

pub(crate) use code::Codes;
use detect::Identity;
pub use detect::find_runtime;
use eval::EvalFunction;
pub(crate) use instance::Instance;
pub(crate) use layer::layer_of;
pub(crate) use merge::{Merger, Step};

use crate::binary::Binary;

/// A binary that contains the interpreter.
pub(crate) struct Interpreter {
    identity: Identity,
    eval: Rc<EvalFunction>,
    exports: OnceCell<layer::Exports>,
}

impl Interpreter {
    pub fn in_binary(binary: &Binary) -> Option<Self> {
        let identity = Identity::of(&binary.contents)?;
        Some(Self { eval: Rc::new(EvalFunction::new(identity.eval_function)), identity, exports: OnceCell::new() })
    }

    /// Or else a sentence for the user.
    fn version(&self, binary: &Binary) -> Result<Version, String> {
        self.identity.layout(&binary.contents).map(|layout| layout.version).ok_or_else(|| {
            let version = self.identity.release.map_or("an unrecognised version of Python".into(), |r| format!("Python {r}"));
            format!(
                "{} is {version}, so its stacks have native frames only. This coresample knows CPython 2.7 and 3.6 to {}; \
                 look for a newer one.",
                binary.name(),
                walk::cpython::Layout::NEWEST,
            )
        })
    }
}
