//! Which native code is the interpreter's. A custom executable holds the user's code beside it, and views must not
//! fold that away.

use std::path::Path;

use binary::symbols::{SourceFrame, Symbols};

/// The folders of CPython's source tree.
const FOLDERS: [&str; 6] = ["Python", "Objects", "Parser", "Modules", "Programs", "Include"];

/// Global functions in ascending order, and whether each is the interpreter's.
pub struct Exports(Vec<(u64, bool)>);

/// For a function in a custom executable. `is_surrounded` is asked if nothing else tells.
pub fn is_interpreters(function: &SourceFrame, is_surrounded: impl FnOnce() -> bool) -> bool {
    let name = function.raw_name.as_deref().unwrap_or_default();
    match function.defined_in.as_deref() {
        _ if is_interpreters_name(name) => true,
        Some(file) => is_in_source_tree(file),
        None if name.starts_with("_Z") || name.starts_with("_R") => false,
        None => is_surrounded(),
    }
}

/// `python`, `python3.13t`, `python3.11-dbg`, `libpython3.12.so.1.0`
pub fn is_stock_name(name: &str) -> bool {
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
    pub fn of(symbols: &Symbols) -> Self {
        let telling = symbols.symbols().filter(|symbol| symbol.global && !is_module_entry(symbol.raw_name));
        Self(telling.map(|symbol| (symbol.extent.start, is_interpreters_name(symbol.raw_name))).collect())
    }

    /// The linker keeps each object file's code together, so what lies between two of the interpreter's functions is
    /// the interpreter's too. In doubt it is not, and so stays visible.
    pub fn surround(&self, address: u64) -> bool {
        let next = self.0.partition_point(|&(start, _)| start <= address);
        self.0[next.saturating_sub(1)..]
            .iter()
            .take(if next == 0 { 1 } else { 2 })
            .all(|&(_, is_interpreter)| is_interpreter)
    }
}
