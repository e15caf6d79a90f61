//! CPython as a runtime: recognising it, naming its frames, and merging them with the native stack.

mod code;
mod detect;
mod eval;
mod gc;
mod instance;
mod layer;
mod merge;
mod pairing;
mod parts;

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use walk::cpython::Version;

pub(crate) use code::Codes;
use detect::Identity;
pub use detect::find_runtime;
use eval::EvalFunction;
pub(crate) use instance::Instance;
pub(crate) use layer::layer_of;
pub(crate) use merge::Merger;

use crate::binary::Binary;

/// A binary that contains the interpreter.
pub(crate) struct Interpreter {
    identity: Identity,
    eval: Rc<EvalFunction>,
    exports: OnceCell<layer::Exports>,
    collector: OnceCell<Vec<Range<u64>>>,
}

impl Interpreter {
    pub fn in_binary(binary: &Binary) -> Option<Self> {
        let identity = Identity::of(&binary.contents)?;
        let eval = Rc::new(EvalFunction::new(identity.eval_function));
        Some(Self { eval, identity, exports: OnceCell::new(), collector: OnceCell::new() })
    }

    /// Whether an address is in the function that collects cycles.
    pub fn is_collector(&self, binary: &Binary, address: u64) -> bool {
        self.collector.get_or_init(|| gc::find_collector(binary)).iter().any(|part| part.contains(&address))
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
