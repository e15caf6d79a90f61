//! Names for the functions of a stripped Python extension, recovered from what it tells the interpreter about itself.
//!
//! The symbol table is never consulted, so that the result can be checked against it. Where the evidence disagrees
//! with itself, a function stays unnamed.

mod data;
pub mod rpython;
pub mod slots;
mod tables;
mod tracebacks;

use std::collections::BTreeMap;
use std::ops::Range;

use super::Symbols;
use data::Data;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InferredName {
    /// As Python knows it, in the style of Cython's tracebacks: `geo.Vector.norm`, `geo.Vector.length.__get__`.
    pub name: String,
    pub extent: Range<u64>,
    /// Whether the interpreter calls it directly. In Cython that makes it the wrapper of any other of that name.
    pub is_entry_point: bool,
    /// Tells the functions of a property from the methods of a descriptor.
    is_accessor: bool,
}

impl InferredName {
    /// The name, with a property's functions called `Grid.size` and `Grid.size (setter)`.
    pub fn without_accessor(&self) -> String {
        let property = |accessor| self.name.strip_suffix(accessor).filter(|_| self.is_accessor);
        let setter = || Some(format!("{} (setter)", property(".__set__")?));
        property(".__get__").map(str::to_owned).or_else(setter).unwrap_or_else(|| self.name.clone())
    }
}

#[derive(Default)]
pub struct InferredNames {
    ascending: Vec<InferredName>,
}

impl InferredNames {
    /// `cython_modules` are the full names of the Cython modules in the file.
    pub fn read(symbols: &Symbols, cython_modules: &[&str]) -> InferredNames {
        if !["PyErr_", "PyModule", "Py_InitModule"].iter().any(|name| symbols.links_with(name)) {
            return InferredNames::default();
        }
        let (elf, extents) = (&symbols.elf, symbols.extents());
        let is_python_2 = symbols.links_with("Py_InitModule");
        let listed = tables::read(&Data::read(elf, extents), is_python_2);
        let code = tracebacks::read(elf, extents, cython_modules, &listed);

        let mut names = BTreeMap::new();
        for &start in listed.keys().chain(code.functions.keys()) {
            let tracebacks = code.functions.get(&start);
            let name = match listed.get(&start) {
                Some(entries) => agreed(entries, tracebacks.map_or(&[], |found| &found.all)),
                None => tracebacks.and_then(|found| found.own.clone()),
            };
            names.extend(name.map(|name| (start, (name, listed.contains_key(&start)))));
        }
        for (part, function) in code.cold_parts {
            names.extend(names.get(&function).cloned().map(|name| (part, name)));
        }
        let ascending = names.into_iter().filter_map(|(start, (name, is_entry_point))| {
            let is_accessor = listed.get(&start).is_some_and(|entries| entries[0].member.contains('.'));
            Some(InferredName { name, extent: extents.around(start)?, is_entry_point, is_accessor })
        });
        InferredNames { ascending: ascending.collect() }
    }

    pub fn at(&self, address: u64) -> Option<&InferredName> {
        let before = &self.ascending[..self.ascending.partition_point(|found| found.extent.start <= address)];
        before.last().filter(|found| found.extent.contains(&address))
    }

    pub fn all(&self) -> &[InferredName] {
        &self.ascending
    }
}

/// The one name on which a function's table entries agree, completed by its traceback strings.
fn agreed(entries: &[tables::Entry], tracebacks: &[String]) -> Option<String> {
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
    let member = &entries.first()?.member;
    // The function that chooses among the specializations of a fused one reports only its scope.
    if let Some(scope) = tracebacks.iter().find_map(|traceback| traceback.strip_suffix(".__pyx_fused_cpdef")) {
        return Some(format!("{scope}.{member}"));
    }
    let mut owned = entries.iter().filter(|entry| entry.owner.is_some());
    let first = owned.next().unwrap_or(&entries[0]);
    if entries.iter().any(|entry| entry.member != *member) {
        None
    } else if owned.all(|entry| entry.owner == first.owner) {
        Some(first.name())
    } else {
        // Shared between types. A method's name still says what it does, but `__dealloc__` alone says too little.
        (!member.starts_with("__")).then(|| member.clone())
    }
}

/// Method tables call the specializations of a fused `total` `__pyx_fuse_0total`, `__pyx_fuse_1_0total` and so on.
fn is_same_function(in_table: &str, in_traceback: &str) -> bool {
    let is_fusion = |prefix: &str| prefix.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_') == "__pyx_fuse";
    in_table.strip_suffix(in_traceback).is_some_and(|prefix| prefix.is_empty() || is_fusion(prefix))
}
