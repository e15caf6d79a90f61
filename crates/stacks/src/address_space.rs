//! The code that one process has loaded. Addresses here are the ones at run time.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use profile::FrameId;
use rustc_hash::FxHashMap;
use walk::Memory;
use walk::arch::{LOADER, PAGE};

use crate::arch;
use crate::binary::Binary;
use crate::catalog::Catalog;
use crate::jit::Naming;
use crate::memo::Memo;
use crate::native::NativeModule;
use crate::unwind::Rule;

const MAX_GENERATED_PAGES: usize = 1024;

#[derive(Clone)]
pub struct Region {
    pub extent: Range<u64>,
    pub bias: u64,
    pub module: Rc<NativeModule>,
    /// For code that a JIT compiler has registered.
    pub naming: Option<Rc<Naming>>,
}

impl Region {
    /// The function at an address that the file states, then the callees inlined there. Never empty.
    pub fn frames(&self, catalog: &mut Catalog, address: u64) -> Rc<[FrameId]> {
        match &self.naming {
            Some(naming) => naming.frames(catalog, &self.module, address),
            None => self.module.frames(catalog, address),
        }
    }

    /// The address that the file states.
    pub fn stated(&self, address: u64) -> u64 {
        address.wrapping_sub(self.bias)
    }
}

pub struct AddressSpace {
    /// Ascending, and apart.
    regions: Vec<Region>,
    last_found: Cell<usize>,
    generation: u64,
    /// Code outside any module is read from the process, as long as that lives.
    memory: Box<dyn Memory>,
    generated_rules: Memo<Option<Rc<Rule>>>,
    generated_returns: Memo<bool>,
    /// Each serves the last samples of a process that has ended.
    generated_pages: RefCell<FxHashMap<u64, Rc<[u8]>>>,
}

impl AddressSpace {
    pub fn new(memory: Box<dyn Memory>) -> Self {
        let (generated_rules, generated_returns, generated_pages) = Default::default();
        Self {
            regions: Vec::new(),
            last_found: Cell::new(0),
            generation: 0,
            memory,
            generated_rules,
            generated_returns,
            generated_pages,
        }
    }

    /// Changes whenever an address may have come to mean other code.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn add(&mut self, region: Region) {
        self.generation += 1;
        self.regions.retain(|old| old.extent.end <= region.extent.start || region.extent.end <= old.extent.start);
        let index = self.regions.partition_point(|old| old.extent.start < region.extent.start);
        self.regions.insert(index, region);
    }

    pub fn remove(&mut self, start: u64) {
        self.generation += 1;
        self.regions.retain(|region| region.extent.start != start);
    }

    /// Generated code may be replaced at any time, so what is known of it should not be kept for long.
    pub fn forget_generated_code(&mut self) {
        self.generation += u64::from(!self.generated_rules.is_empty() || !self.generated_returns.is_empty());
        (self.generated_rules, self.generated_returns) = Default::default();
    }

    pub fn find(&self, address: u64) -> Option<&Region> {
        let at = |index: usize| self.regions.get(index).filter(|region| region.extent.contains(&address));
        at(self.last_found.get()).or_else(|| {
            self.last_found.set(self.regions.partition_point(|region| region.extent.end <= address));
            at(self.last_found.get())
        })
    }

    fn in_binary<T>(&self, address: u64, ask: impl FnOnce(&Binary, u64) -> T) -> Option<T> {
        self.find(address).map(|region| ask(&region.module.binary, region.stated(address)))
    }

    pub fn table_rule(&self, address: u64) -> Option<Rc<Rule>> {
        self.in_binary(address, Binary::table_rule)?
    }

    pub fn analysed_rule(&self, pc: u64) -> Option<Rc<Rule>> {
        let analyse = || arch::rule_from_code(pc, |address| self.generated_code(address), |_| false).map(Rc::new);
        let Some(region) = self.find(pc) else { return self.generated_rules.get(pc, analyse) };
        // A JIT compiler may register an object without its code.
        let from_file = region.module.binary.analysed_rule(region.stated(pc));
        from_file.or_else(|| region.naming.as_ref().and_then(|_| self.generated_rules.get(pc, analyse)))
    }

    pub fn is_return_address(&self, pc: u64) -> bool {
        self.in_binary(pc, Binary::is_return_address).unwrap_or_else(|| {
            self.generated_returns.get(pc, || {
                let code =
                    |len: usize| self.generated_code(pc.checked_sub(len as u64)?)?.get(..len).map(arch::ends_with_call);
                code(arch::CALL_BYTES).or_else(|| code((pc % PAGE).min(arch::CALL_BYTES as u64) as usize)) == Some(true)
            })
        })
    }

    pub fn starts_function(&self, address: u64) -> bool {
        self.in_binary(address, Binary::starts_function) == Some(true)
    }

    /// The loader's first instructions, which run libraries' constructors, are all of it that has no unwind table.
    pub fn is_loader_entry(&self, address: u64) -> bool {
        let is_entry = |binary: &Binary, stated| {
            let is_loader = binary.name().as_bytes().starts_with(LOADER) || binary.name().starts_with("ld-2.");
            is_loader && binary.tables().is_some() && binary.table_extent(stated).is_none()
        };
        self.in_binary(address, is_entry) == Some(true)
    }

    /// Old C libraries give a program's first few instructions no unwind table.
    pub fn is_program_entry(&self, address: u64) -> bool {
        const ENTRY_BYTES: u64 = 64;
        let is_entry = |binary: &Binary, stated: u64| {
            let header = walk::elf::Header::read(&binary.contents.bytes, 0).filter(|_| binary.contents.is_executable());
            header.is_some_and(|header| stated.wrapping_sub(header.entry) < ENTRY_BYTES)
        };
        self.in_binary(address, is_entry) == Some(true)
    }

    /// To the end of the next page, if that can be read.
    fn generated_code(&self, address: u64) -> Option<Vec<u8>> {
        let first = self.generated_page(address / PAGE)?;
        Some(
            [&first[(address % PAGE) as usize..], &self.generated_page(address / PAGE + 1).unwrap_or_default()]
                .concat(),
        )
    }

    fn generated_page(&self, number: u64) -> Option<Rc<[u8]>> {
        let (mut pages, mut page) = (self.generated_pages.borrow_mut(), vec![0; PAGE as usize]);
        if self.memory.read(number.checked_mul(PAGE)?, &mut page).is_some() {
            if pages.len() >= MAX_GENERATED_PAGES {
                pages.clear();
            }
            pages.insert(number, page.into());
        }
        pages.get(&number).cloned()
    }
}
