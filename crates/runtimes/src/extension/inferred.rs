//! Names for the functions of a stripped Python extension, recovered from what it tells the interpreter about itself.
//!
//! The symbol table is never consulted, so that the result can be checked against it. Where the evidence disagrees
//! with itself, a function stays unnamed.

use std::collections::BTreeMap;
use std::ops::Range;

use binary::symbols::Symbols;

use super::tables::{Entry, Listed};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InferredName {
    /// As Python knows it: `geo.Vector.norm`, `geo.Vector.length.__get__`.
    pub name: String,
    pub extent: Range<u64>,
    /// Whether the interpreter calls it directly.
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
    /// `names` are by the start of their function.
    pub fn new(symbols: &Symbols, listed: &Listed, names: BTreeMap<u64, String>) -> Self {
        let ascending = names.into_iter().filter_map(|(start, name)| {
            let (entries, extent) = (listed.get(&start), symbols.extents().around(start)?);
            let is_accessor = entries.is_some_and(|entries| entries[0].member.contains('.'));
            Some(InferredName { name, extent, is_entry_point: entries.is_some(), is_accessor })
        });
        Self { ascending: ascending.collect() }
    }

    /// Gives a part that the compiler has split off the name of its function.
    pub fn with_parts(mut self, symbols: &Symbols, function_by_part: &BTreeMap<u64, u64>) -> Self {
        let named = function_by_part.iter().filter_map(|(&part, &function)| {
            Some(InferredName { extent: symbols.extents().around(part)?, ..self.at(function)?.clone() })
        });
        self.ascending.extend(named.collect::<Vec<_>>());
        self.ascending.sort_by_key(|found| found.extent.start);
        self
    }

    pub fn at(&self, address: u64) -> Option<&InferredName> {
        let before = &self.ascending[..self.ascending.partition_point(|found| found.extent.start <= address)];
        before.last().filter(|found| found.extent.contains(&address))
    }

    pub fn all(&self) -> &[InferredName] {
        &self.ascending
    }
}

/// The one name on which a function's table entries agree.
pub fn agreed(entries: &[Entry]) -> Option<String> {
    let member = &entries.first()?.member;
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
