//! The stubs through which a file calls into others. They have no symbols, so each is named after its target.

use std::cell::OnceCell;
use std::ops::Range;

use object::LittleEndian as LE;
use object::read::elf::SectionHeader;
use rustc_hash::FxHashMap;

use super::Symbol;
use crate::arch::{self, StubTarget};
use crate::elf::{Dynamic, Elf};

struct Stub {
    extent: Range<u64>,
    target: &'static str,
    name: OnceCell<&'static str>,
}

impl Stub {
    fn symbol(&self) -> Symbol {
        let raw_name = self.name.get_or_init(|| format!("{}@plt", self.target).leak());
        Symbol { raw_name, extent: self.extent.clone(), global: false }
    }
}

pub struct Stubs {
    ascending: Vec<Stub>,
}

impl Stubs {
    /// `function_at` names the resolver of a function that is chosen for the CPU at load time.
    pub fn read(elf: &Elf, dynamic: &Dynamic, function_at: impl Fn(u64) -> Option<&'static str>) -> Stubs {
        let mut stubs = Vec::new();
        for name in [".plt", ".plt.sec", ".plt.got", ".iplt"] {
            if let (Some(section), Some(code)) = (elf.section(name), elf.section_bytes(name)) {
                stubs.extend(arch::stubs(elf.cpu, code, section.sh_addr(LE), section.sh_entsize(LE)));
            }
        }
        let symbols = dynamic.symbols().unwrap_or_default();
        let mut by_slot: FxHashMap<_, _> = stubs.iter().map(|(_, target)| (*target, None)).collect();
        for relocation in dynamic.relocations() {
            by_slot.entry(StubTarget::Slot(relocation.r_offset.get(LE))).and_modify(|found| *found = Some(relocation));
        }
        let named = stubs.into_iter().filter_map(|(extent, target)| {
            let relocation = match target {
                StubTarget::Slot(_) => by_slot[&target]?,
                StubTarget::Relocation(index) => dynamic.stub_relocations().get(index)?,
            };
            let target = match relocation.r_sym(LE, false) {
                0 => function_at(relocation.r_addend.get(LE) as u64)?,
                index => symbols.name(symbols.entries.get(index as usize)?)?,
            };
            Some(Stub { extent, target, name: OnceCell::new() })
        });
        let mut ascending: Vec<Stub> = named.collect();
        ascending.sort_unstable_by_key(|stub| stub.extent.start);
        Stubs { ascending }
    }

    pub fn find(&self, address: u64) -> Option<Symbol> {
        let before = &self.ascending[..self.ascending.partition_point(|stub| stub.extent.start <= address)];
        before.last().filter(|stub| stub.extent.contains(&address)).map(Stub::symbol)
    }

    /// The name of the function that the stub at this address leads to.
    pub fn target(&self, address: u64) -> Option<&'static str> {
        let index = self.ascending.binary_search_by_key(&address, |stub| stub.extent.start).ok()?;
        Some(self.ascending[index].target)
    }

    pub fn leading_to(&self, name: &str) -> impl Iterator<Item = u64> {
        self.ascending.iter().filter(move |stub| stub.target == name).map(|stub| stub.extent.start)
    }

    pub fn all(&self) -> impl Iterator<Item = Symbol> {
        self.ascending.iter().map(Stub::symbol)
    }
}
