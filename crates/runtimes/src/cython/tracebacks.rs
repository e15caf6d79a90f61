//! Finds the names that Cython's functions pass to `__Pyx_AddTraceback` when they fail.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use binary::arch::{Reference, ReferenceKind};
use binary::elf::{Elf, until_nul};
use binary::symbols::Extents;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::extension::data::dotted_name;
use crate::extension::tables::Listed;

#[derive(Default)]
pub struct Code {
    pub functions: BTreeMap<u64, Tracebacks>,
    /// The function that each `.cold` part was split from.
    pub cold_parts: BTreeMap<u64, u64>,
}

pub struct Tracebacks {
    /// With those of callees.
    pub all: Vec<String>,
    pub own: Option<String>,
}

/// A function with its cold parts.
#[derive(Default)]
struct Function {
    /// Ascending.
    references: Vec<Reference>,
}

pub fn read(elf: &Elf, extents: &Extents, modules: &[&str], listed: &Listed) -> Code {
    if modules.is_empty() {
        return Code::default();
    }
    let decode = |extent: &Range<u64>| (extent.start, Function { references: elf.references(extent) });
    let mut functions: BTreeMap<u64, Function> = extents.all().iter().map(decode).collect();
    let cold_parts = cold_parts(&functions, extents, listed);
    for (part, whole) in &cold_parts {
        if let (Some(part), Some(whole)) = (functions.remove(part), functions.get_mut(whole)) {
            whole.references.extend(part.references);
            whole.references.sort_by_key(|reference| reference.at);
        }
    }

    let strings = Strings::new(elf, modules, listed, &functions);
    let named = functions.iter().filter_map(|(&start, function)| {
        let sites = strings.sites(function);
        let all: Vec<String> = sites.values().cloned().collect::<BTreeSet<_>>().into_iter().collect();
        let own = match all.as_slice() {
            [] => return None,
            [only] => Some(only.clone()),
            _ => outermost(function, &sites),
        };
        Some((start, Tracebacks { all, own }))
    });
    let mut named: BTreeMap<u64, Tracebacks> = named.collect();
    // A wrapper that cannot fail has no string, but the body that it calls may.
    for (start, wrapper) in listed.keys().filter_map(|start| functions.get_key_value(start)) {
        if !named.contains_key(start) {
            let callees = wrapper.references.iter().filter_map(|reference| named.get(&reference.target)?.own.clone());
            let all = callees.collect::<BTreeSet<_>>().into_iter().collect();
            named.insert(*start, Tracebacks { all, own: None });
        }
    }
    Code { functions: named, cold_parts }
}

/// GCC moves unlikely code, such as that for errors, to an earlier address and gives it an unwind entry of its own.
/// Only the rest of its function enters it, and unlike a tail call does so by a branch or in the middle.
fn cold_parts(functions: &BTreeMap<u64, Function>, extents: &Extents, listed: &Listed) -> BTreeMap<u64, u64> {
    let mut parts: BTreeMap<u64, Option<u64>> = BTreeMap::new();
    let mut entered: FxHashSet<u64> = listed.keys().copied().collect();
    for (&start, function) in functions {
        for reference in &function.references {
            if !matches!(reference.kind, ReferenceKind::Jump | ReferenceKind::Branch) {
                entered.insert(reference.target);
            } else if reference.target < start
                && let Some(part) = extents.around(reference.target)
                && (reference.kind == ReferenceKind::Branch || part.start != reference.target)
            {
                let whole = parts.entry(part.start).or_insert(Some(start));
                *whole = whole.filter(|&whole| whole == start);
            }
        }
    }
    parts
        .into_iter()
        .filter(|(part, _)| !entered.contains(part))
        .filter_map(|(part, whole)| Some((part, whole?)))
        .collect()
}

struct Strings<'a> {
    elf: &'a Elf,
    modules: &'a [&'a str],
    types: FxHashSet<&'static str>,
    /// The functions that take such a string: `__Pyx_AddTraceback`, `__Pyx_WriteUnraisable` and their copies.
    reporters: FxHashSet<u64>,
    /// Generators pass a bare name. The function that creates them has it in full, unless two have the same.
    by_bare_name: FxHashMap<&'static str, Option<&'static str>>,
}

impl<'a> Strings<'a> {
    fn new(elf: &'a Elf, modules: &'a [&'a str], listed: &Listed, functions: &BTreeMap<u64, Function>) -> Self {
        let types = listed.values().flatten().filter_map(|entry| entry.owner).collect();
        let mut strings =
            Strings { elf, modules, types, reporters: Default::default(), by_bare_name: Default::default() };
        for function in functions.values() {
            for (index, reference) in function.references.iter().enumerate() {
                let Some(name) = strings.qualified(reference) else { continue };
                strings
                    .reporters
                    .extend(function.callee_of_argument(index).filter(|callee| functions.contains_key(callee)));
                let bare = name.rsplit('.').next().unwrap_or(name);
                let known = strings.by_bare_name.entry(bare).or_insert(Some(name));
                *known = known.filter(|&known| known == name);
            }
        }
        strings
    }

    /// The names in a function, by the index of the reference to them.
    fn sites(&self, function: &Function) -> BTreeMap<usize, String> {
        let name = |(index, reference): (usize, &Reference)| {
            let is_reported = function.callee_of_argument(index).map(|callee| self.reporters.contains(&callee));
            // A string that goes straight to the interpreter marks a copy of a reporter that was made for one caller.
            let qualified = self.qualified(reference).filter(|_| is_reported != Some(false)).map(str::to_owned);
            let name = qualified.or_else(|| self.module_body(reference));
            Some((index, name.or_else(|| is_reported?.then(|| self.generator(reference))?)?))
        };
        function.references.iter().enumerate().filter_map(name).collect()
    }

    fn bytes(&self, reference: &Reference) -> Option<&'static [u8]> {
        let is_address = matches!(reference.kind, ReferenceKind::Address | ReferenceKind::FirstArgument);
        is_address.then(|| self.elf.bytes_at(reference.target))?
    }

    fn qualified(&self, reference: &Reference) -> Option<&'static str> {
        let name = dotted_name(self.bytes(reference)?)?;
        let mut modules = self.modules.iter().chain(&["View.MemoryView"]);
        let rest = modules.find_map(|module| name.strip_prefix(module)?.strip_prefix('.'))?;
        let is_file = ["pyx", "pxd", "pxi", "py", "c", "cpp"].contains(&rest);
        (!is_file && !self.types.contains(name)).then_some(name)
    }

    fn module_body(&self, reference: &Reference) -> Option<String> {
        let module = until_nul(self.bytes(reference)?.strip_prefix(b"init ")?)?;
        self.modules.iter().find(|known| known.as_bytes() == module).map(|module| format!("{module}.<module>"))
    }

    fn generator(&self, reference: &Reference) -> Option<String> {
        let name = dotted_name(self.bytes(reference)?).filter(|name| !name.contains('.'))?;
        Some(self.by_bare_name.get(name)?.unwrap_or(name).to_owned())
    }
}

impl Function {
    /// The function that is called with the reference at `index` as its first argument.
    fn callee_of_argument(&self, index: usize) -> Option<u64> {
        let (argument, after) = self.references[index..].split_first()?;
        let next = after.iter().find(|reference| reference.kind != ReferenceKind::Address)?;
        (argument.kind == ReferenceKind::FirstArgument && next.kind == ReferenceKind::Call).then_some(next.target)
    }

    /// The references that can follow the one at `index`.
    fn successors(&self, index: usize) -> impl Iterator<Item = usize> {
        let Reference { kind, target, .. } = self.references[index];
        let jumps = matches!(kind, ReferenceKind::Jump | ReferenceKind::Branch);
        let landing = self.references.partition_point(|reference| reference.at < target);
        let goes_on = !matches!(kind, ReferenceKind::Jump | ReferenceKind::End);
        let indices = [(jumps && landing > 0).then_some(landing), goes_on.then_some(index + 1)];
        indices.into_iter().flatten().filter(|&next| next < self.references.len())
    }
}

/// An inlined callee reports its error and then its caller does, so the function's own name is the one that comes last.
fn outermost(function: &Function, sites: &BTreeMap<usize, String>) -> Option<String> {
    const FARTHEST: usize = 256;
    let mut followed: FxHashSet<&String> = FxHashSet::default();
    let mut following: FxHashSet<&String> = FxHashSet::default();
    for (&site, name) in sites {
        let mut seen = FxHashSet::from_iter([site]);
        let mut pending = std::collections::VecDeque::from([site]);
        while let Some(index) = pending.pop_front().filter(|_| seen.len() < FARTHEST) {
            match sites.get(&index).filter(|other| *other != name) {
                Some(other) => _ = (followed.insert(name), following.insert(other)),
                None => pending.extend(function.successors(index).filter(|&next| seen.insert(next))),
            }
        }
    }
    let mut last = following.difference(&followed);
    last.next().filter(|_| last.next().is_none()).map(|name| (*name).clone())
}
