//! PyPy as a runtime: measuring a build's layout, the JIT's log as a map from machine code to lines, and the merge with
//! the native stack.

mod arch;
mod calibration;
mod code;
mod code_map;
mod instance;
mod locator;
mod log;
mod merge;
mod pairing;
mod roles;
mod rpython;
mod traces;
mod unwinding;

use std::cell::{OnceCell, RefCell};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use binary::Binary;
use binary::symbols::SourceFrame;
use profile::Layer;

use crate::context::Context;
use crate::frame::NamedFrame;
use crate::locate::{Host, LoadedModule, Locator};
use crate::module::Region;
use crate::runtime::{BinaryData, Instance, Runtime};
use calibration::Calibrations;
use instance::Logs;
use rpython::RPythonNames;

#[derive(Default)]
pub struct PyPy {
    calibrations: RefCell<Calibrations>,
    logs: Rc<RefCell<Logs>>,
}

impl Runtime for PyPy {
    fn load(&self, _: &Context, binary: &Binary) -> Option<Rc<dyn BinaryData>> {
        let (name, logs) = (binary.name(), self.logs.clone());
        is_stock_name(&name)
            .then(|| Rc::new(Build { is_library: self.is_library(&name), names: OnceCell::new(), logs }) as _)
    }

    fn locate(&self, module: &LoadedModule, host: &Arc<dyn Host>) -> Option<Box<dyn Locator>> {
        self.is_library(&module.path.file_name()?.to_string_lossy())
            .then(|| Box::new(locator::Locator::new(module, self.calibrations.borrow_mut().get(module, host))) as _)
    }

    fn prepare(&self, executable: &Path, host: &dyn Host) {
        calibration::prepare(executable, host);
    }

    fn is_library(&self, name: &str) -> bool {
        name.starts_with("libpypy")
    }
}

/// `pypy3`, `pypy3.9`, `libpypy3.9-c.so`
fn is_stock_name(name: &str) -> bool {
    let is_version = |rest: &str| rest.trim_end_matches("-c").chars().all(|c| c.is_ascii_digit() || c == '.');
    name.starts_with("libpypy") || name.strip_prefix("pypy").is_some_and(is_version)
}

/// PyPy's library, or the executable that calls it.
struct Build {
    is_library: bool,
    names: OnceCell<Option<RPythonNames>>,
    logs: Rc<RefCell<Logs>>,
}

impl BinaryData for Build {
    fn attach(self: Rc<Self>, context: &Context, region: &Region) -> Option<Instance> {
        self.is_library.then(|| Instance::Interpreter(Box::new(instance::Instance::new(context, region, &self.logs))))
    }

    fn frames(&self, binary: &Binary, svma: u64, symbolized: &[SourceFrame]) -> Option<Vec<NamedFrame>> {
        let symbols = Some(&binary.symbols).filter(|symbols| symbolized.is_empty() && !symbols.has_symbol_table())?;
        let name = self.names.get_or_init(|| RPythonNames::read(symbols)).as_ref()?.at(symbols, svma);
        Some(name.map(|name| NamedFrame::inferred(name).glue_if(roles::is_plumbing(name))).into_iter().collect())
    }

    fn layer(&self, _: &Binary, _: u64, _: &SourceFrame) -> Option<Layer> {
        Some(Layer::Interpreter)
    }

    fn has_interpreter(&self) -> bool {
        true
    }
}
