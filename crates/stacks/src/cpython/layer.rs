//! Which native code is the interpreter's. A custom executable holds the user's code beside it, and views must not
//! fold that away.

use std::path::Path;

use profile::Layer;

use crate::native::NativeModule;
use crate::symbols::{SourceFrame, Symbols};

/// The folders of CPython's source tree.
const FOLDERS: [&str; 6] = ["Python", "Objects", "Parser", "Modules", "Programs", "Include"];

/// Global functions in ascending order, and whether each is the interpreter's.
pub struct Exports(Vec<(u64, bool)>);

pub fn layer_of(module: &NativeModule, address: u64, function: &SourceFrame) -> Layer {
    let is_interpreter = is_stock_name(&module.binary.name())
        || crate::pypy::is_stock_name(&module.binary.name())
        || module.interpreter.as_ref().is_some_and(|interpreter| {
            let name = function.raw_name.as_deref().unwrap_or_default();
            match function.defined_in.as_deref() {
                _ if is_interpreters_name(name) => true,
                Some(file) => is_in_source_tree(file),
                None if name.starts_with("_Z") || name.starts_with("_R") => false,
                None => interpreter.exports.get_or_init(|| Exports::of(&module.binary.symbols)).surround(address),
            }
        });
    if is_interpreter { Layer::Interpreter } else { Layer::Native }
}

/// `python`, `python3.13t`, `python3.11-dbg`, `libpython3.12.so.1.0`
fn is_stock_name(name: &str) -> bool {
    let is_suffix =
        |rest: &str| rest.trim_end_matches("-dbg").chars().all(|c| c.is_ascii_digit() || ".dmtu".contains(c));
    name.strip_prefix("libpython").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        || name.strip_prefix("python").is_some_and(is_suffix)
}

fn is_module_entry(name: &str) -> bool {
    name.starts_with("PyInit_") || name.starts_with("init")
}

fn is_interpreters_name(name: &str) -> bool {
    !is_module_entry(name) && (name.starts_with("Py") || name.starts_with("_Py"))
}

fn is_in_source_tree(file: &Path) -> bool {
    let folders = file.ancestors().skip(1).take(3).filter_map(Path::file_name);
    folders.into_iter().any(|folder| FOLDERS.iter().any(|&known| folder == known))
}

impl Exports {
    fn of(symbols: &Symbols) -> Self {
        let telling = symbols.symbols().filter(|symbol| symbol.global && !is_module_entry(symbol.raw_name));
        Self(telling.map(|symbol| (symbol.extent.start, is_interpreters_name(symbol.raw_name))).collect())
    }

    /// The linker keeps each object file's code together, so what lies between two of the interpreter's functions is
    /// the interpreter's too. In doubt it is not, and so stays visible.
    fn surround(&self, address: u64) -> bool {
        let next = self.0.partition_point(|&(start, _)| start <= address);
        self.0[next.saturating_sub(1)..]
            .iter()
            .take(if next == 0 { 1 } else { 2 })
            .all(|&(_, is_interpreter)| is_interpreter)
    }
}
