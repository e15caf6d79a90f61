//! CPython as a runtime: recognising it, naming its frames, and merging them with the native stack.

pub mod asyncio;
mod code;
mod compiled;
mod detect;
mod eval;
mod gc;
mod instance;
mod layer;
mod pairing;
mod parts;
pub mod spans;
mod tail_calls;

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use binary::Binary;
use binary::symbols::SourceFrame;
use profile::{Layer, Note, state};
use walk::cpython::{Layout, Version};

use crate::context::Context;
use crate::frame::NamedFrame;
use crate::locate::{Host, LoadedModule, Locator};
use crate::module::Region;
use crate::runtime::{BinaryData, Instance, Runtime};
use detect::Identity;
use eval::EvalFunction;

pub struct CPython;

impl Runtime for CPython {
    fn load(&self, _: &Context, binary: &Binary) -> Option<Rc<dyn BinaryData>> {
        let is_stock = layer::is_stock_name(&binary.name());
        let Some(identity) = Identity::of(&binary.elf) else {
            return is_stock.then(|| Rc::new(Launcher) as _);
        };
        let eval = EvalFunction::new(identity.eval_function);
        Some(Rc::new(Build { identity, is_stock, eval, exports: OnceCell::new(), collector: OnceCell::new() }))
    }

    fn locate(&self, module: &LoadedModule, _: &Arc<dyn Host>) -> Option<Box<dyn Locator>> {
        Some(Box::new(walk::Interpreter::CPython(detect::find_runtime(module.image?, module.executable)?)))
    }

    fn is_library(&self, name: &str) -> bool {
        name.starts_with("libpython")
    }
}

/// An executable that only calls the interpreter's library.
struct Launcher;

impl BinaryData for Launcher {
    fn layer(&self, _: &Binary, _: u64, _: &SourceFrame) -> Option<Layer> {
        Some(Layer::Interpreter)
    }
}

/// A binary that contains the interpreter.
struct Build {
    identity: Identity,
    /// It contains nothing else.
    is_stock: bool,
    eval: EvalFunction,
    exports: OnceCell<layer::Exports>,
    /// The pieces of the function that collects cycles.
    collector: OnceCell<Vec<Range<u64>>>,
}

impl Build {
    fn version(&self, binary: &Binary) -> Result<Version, Note> {
        self.identity.layout(&binary.elf).map(|layout| layout.version).ok_or_else(|| Note::UnknownPython {
            module: binary.name(),
            release: self.identity.release.map(|release| release.to_string()),
            newest: Layout::NEWEST.to_string(),
        })
    }
}

impl BinaryData for Build {
    fn attach(self: Rc<Self>, context: &Context, region: &Region) -> Option<Instance> {
        let version = self.version(&region.module.binary).map_err(|note| context.note(note)).ok()?;
        Some(Instance::Interpreter(Box::new(instance::Instance::new(context, self, region, version))))
    }

    fn frames(&self, _: &Binary, _: u64, symbolized: &[SourceFrame]) -> Option<Vec<NamedFrame>> {
        tail_calls::without_inlined_eval(symbolized)
    }

    fn layer(&self, binary: &Binary, svma: u64, function: &SourceFrame) -> Option<Layer> {
        let exports = || self.exports.get_or_init(|| layer::Exports::of(&binary.symbols));
        (self.is_stock || layer::is_interpreters(function, || exports().surround(svma))).then_some(Layer::Interpreter)
    }

    fn state(&self, binary: &Binary, svma: u64) -> Option<&'static str> {
        let collector = self.collector.get_or_init(|| gc::find_collector(binary));
        collector.iter().any(|part| part.contains(&svma)).then_some(state::GC)
    }

    fn has_interpreter(&self) -> bool {
        true
    }
}
