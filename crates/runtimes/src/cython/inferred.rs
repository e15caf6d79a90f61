//! Names for the functions of a stripped Cython module: those in its tables, completed by its traceback strings.

use binary::symbols::Symbols;

use super::tracebacks;
use crate::extension::inferred::{self, InferredNames};
use crate::extension::tables::{self, Entry};

/// `modules` are the full names of the Cython modules in the file.
pub fn read(symbols: &Symbols, modules: &[&str]) -> InferredNames {
    let listed = tables::read(symbols);
    let code = tracebacks::read(symbols.elf(), symbols.extents(), modules, &listed);
    let names = listed.keys().chain(code.functions.keys()).filter_map(|start| {
        let tracebacks = code.functions.get(start);
        let name = match listed.get(start) {
            Some(entries) => agreed(entries, tracebacks.map_or(&[], |found| &found.all)),
            None => tracebacks?.own.clone(),
        };
        Some((*start, name?))
    });
    InferredNames::new(symbols, &listed, names.collect()).with_parts(symbols, &code.cold_parts)
}

fn agreed(entries: &[Entry], tracebacks: &[String]) -> Option<String> {
    let is_entry = |traceback: &&String| {
        entries.iter().any(|entry| match &entry.owner {
            Some(_) => **traceback == entry.name(),
            None => is_same_function(&entry.member, traceback.rsplit('.').next().unwrap_or_default()),
        })
    };
    let mut confirmed = tracebacks.iter().filter(is_entry);
    if let (Some(name), None) = (confirmed.next(), confirmed.next()) {
        return Some(name.clone());
    }
    // The function that chooses among the specializations of a fused one reports only its scope.
    match tracebacks.iter().find_map(|traceback| traceback.strip_suffix(".__pyx_fused_cpdef")) {
        Some(scope) => Some(format!("{scope}.{}", entries.first()?.member)),
        None => inferred::agreed(entries),
    }
}

/// Method tables call the specializations of a fused `total` `__pyx_fuse_0total`, `__pyx_fuse_1_0total` and so on.
fn is_same_function(in_table: &str, in_traceback: &str) -> bool {
    let is_fusion = |prefix: &str| prefix.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_') == "__pyx_fuse";
    in_table.strip_suffix(in_traceback).is_some_and(|prefix| prefix.is_empty() || is_fusion(prefix))
}
