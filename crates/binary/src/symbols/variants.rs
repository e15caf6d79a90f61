//! The variants of indirect functions, among which the loader chooses for the processor.
//!
//! Only the resolver is exported, so a stripped C library has no symbol for the code that runs as `memcpy` or `sin`.

use std::collections::BTreeMap;

use object::LittleEndian as LE;
use object::elf::{STB_WEAK, STT_GNU_IFUNC};

use super::Symbols;
use crate::arch::ReferenceKind;
use crate::elf::Dynamic;

impl Symbols {
    /// The start of each function whose address an exported resolver takes, with the best name that leads to it.
    pub fn variants(&self) -> BTreeMap<u64, &'static str> {
        let exported = Dynamic::read(&self.elf).symbols().unwrap_or_default();
        let resolvers = exported.entries.iter().filter(|symbol| symbol.st_type() == STT_GNU_IFUNC);
        let mut named: Vec<_> = resolvers.filter_map(|symbol| Some((exported.name(symbol)?, symbol))).collect();
        // Old aliases, such as `bcmp` for `memcmp`, are weak.
        named.sort_by_key(|&(name, symbol)| (name.starts_with('_'), symbol.st_bind() == STB_WEAK, name.len(), name));

        let starts_function = |address| self.extents().around(address).is_some_and(|extent| extent.start == address);
        let mut variants = BTreeMap::new();
        for (name, resolver) in named {
            let start = resolver.st_value.get(LE);
            for reference in self.elf.references(&(start..start.saturating_add(resolver.st_size.get(LE)))) {
                let is_load = matches!(reference.kind, ReferenceKind::Address | ReferenceKind::FirstArgument);
                if is_load && starts_function(reference.target) {
                    variants.entry(reference.target).or_insert(name);
                }
            }
        }
        variants
    }
}
