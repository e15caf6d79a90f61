//! The code that one process has loaded. Addresses here are the ones at run time.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use binary::cfi::{Lack, Rule};
use binary::memo::Memo;
use binary::{Binary, arch};
use protocol::arch::{Cpu, PC, Processor, Registers, SMALLEST_PAGE as PAGE};
use rustc_hash::FxHashMap;
use walk::Memory;

const MAX_GENERATED_PAGES: usize = 1024;
const MAX_MISSES: usize = 256;

/// A binary, with whatever else the caller keeps about it.
pub trait Module {
    fn binary(&self) -> &Binary;

    /// Whether a JIT compiler has registered it.
    fn is_generated(&self) -> bool;
}

/// A module where one process has loaded it.
pub struct Region<M> {
    pub extent: Range<u64>,
    /// What the loader has added to the file's addresses.
    pub bias: u64,
    pub module: Rc<M>,
}

impl<M> Clone for Region<M> {
    fn clone(&self) -> Self {
        Self { extent: self.extent.clone(), bias: self.bias, module: self.module.clone() }
    }
}

impl<M> Region<M> {
    /// The address that the file states for one at run time.
    pub fn svma(&self, address: u64) -> u64 {
        address.wrapping_sub(self.bias)
    }
}

pub struct AddressSpace<M> {
    processor: Processor,
    /// Ascending, and apart.
    regions: Vec<Region<M>>,
    last_found: Cell<usize>,
    misses: RefCell<Vec<u64>>,
    generation: u64,
    /// Code outside any module is read from the process, as long as that lives.
    memory: Box<dyn Memory>,
    generated_rules: Memo<Option<Rc<Rule>>>,
    generated_returns: Memo<bool>,
    /// The pages as they were last read, which serve the last samples of a process that has ended.
    generated_pages: RefCell<FxHashMap<u64, Rc<[u8]>>>,
}

impl<M: Module> AddressSpace<M> {
    pub fn new(processor: Processor, memory: Box<dyn Memory>) -> Self {
        let (generated_rules, generated_returns, generated_pages) = Default::default();
        Self {
            processor,
            regions: Vec::new(),
            last_found: Cell::new(0),
            misses: RefCell::default(),
            generation: 0,
            memory,
            generated_rules,
            generated_returns,
            generated_pages,
        }
    }

    pub fn cpu(&self) -> Cpu {
        self.processor.cpu
    }

    /// A return address that was saved with pointer authentication, as it was before.
    pub fn without_signature(&self, address: u64) -> u64 {
        address & !self.processor.signature_bits
    }

    /// The caller's registers by a rule; or nothing, in a thread's first frame.
    #[inline]
    pub fn apply(&self, rule: &Rule, registers: &Registers, stack: &impl Memory) -> Result<Option<Registers>, Lack> {
        let mut caller = rule.apply(registers, stack)?;
        caller.iter_mut().for_each(|caller| caller.set(PC, Some(self.without_signature(caller.pc()))));
        Ok(caller)
    }

    pub(crate) fn regions(&self) -> impl Iterator<Item = &Region<M>> {
        self.regions.iter()
    }

    /// That of the process as it is now, and not as it was at any sample.
    pub fn memory(&self) -> &dyn Memory {
        &*self.memory
    }

    /// Changes whenever an address may have come to mean other code.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn add(&mut self, region: Region<M>) {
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

    pub fn find(&self, address: u64) -> Option<&Region<M>> {
        let at = |index: usize| self.regions.get(index).filter(|region| region.extent.contains(&address));
        at(self.last_found.get()).or_else(|| {
            self.last_found.set(self.regions.partition_point(|region| region.extent.end <= address));
            at(self.last_found.get()).or_else(|| {
                let mut misses = self.misses.borrow_mut();
                if misses.len() < MAX_MISSES && misses.last() != Some(&address) {
                    misses.push(address);
                }
                None
            })
        })
    }

    /// The first addresses that were found in no module since the last call.
    pub fn take_misses(&mut self) -> Vec<u64> {
        self.misses.take()
    }

    fn in_binary<T>(&self, address: u64, ask: impl FnOnce(&Binary, u64) -> T) -> Option<T> {
        self.find(address).map(|region| ask(region.module.binary(), region.svma(address)))
    }

    pub fn table_rule(&self, address: u64) -> Option<Rc<Rule>> {
        self.in_binary(address, Binary::table_rule)?
    }

    /// The rule that symbolic execution of the code up to its return gives.
    pub fn analysed_rule(&self, pc: u64) -> Option<Rc<Rule>> {
        let code_at = |address| self.generated_code(address).map(Into::into);
        let analyse = || arch::rule_from_code(self.cpu(), pc, &code_at, &|_| false).map(Rc::new);
        let Some(region) = self.find(pc) else { return self.generated_rules.get(pc, analyse) };
        // A JIT compiler may register an object without its code.
        let from_file = region.module.binary().analysed_rule(region.svma(pc));
        from_file.or_else(|| region.module.is_generated().then(|| self.generated_rules.get(pc, analyse))?)
    }

    pub fn is_return_address(&self, pc: u64) -> bool {
        self.in_binary(pc, Binary::is_return_address).unwrap_or_else(|| {
            self.generated_returns.get(pc, || {
                let is_call = |len: usize| {
                    let code = self.generated_code(pc.checked_sub(len as u64)?)?;
                    Some(arch::ends_with_call(self.cpu(), code.get(..len)?, pc))
                };
                let longest = arch::call_bytes(self.cpu());
                is_call(longest).or_else(|| is_call(longest.min((pc % PAGE) as usize))) == Some(true)
            })
        })
    }

    pub fn starts_function(&self, address: u64) -> bool {
        self.in_binary(address, Binary::starts_function) == Some(true)
    }

    /// The loader's first instructions, which run libraries' constructors, are all of it that has no unwind table.
    pub fn is_loader_entry(&self, address: u64) -> bool {
        let is_entry = |binary: &Binary, svma| {
            let is_loader =
                binary.name().as_bytes().starts_with(self.cpu().loader()) || binary.name().starts_with("ld-2.");
            is_loader && binary.tables().is_some() && binary.table_extent(svma).is_none()
        };
        self.in_binary(address, is_entry) == Some(true)
    }

    /// Old C libraries give a program's first few instructions no unwind table.
    pub fn is_program_entry(&self, address: u64) -> bool {
        const ENTRY_BYTES: u64 = 64;
        let is_entry = |binary: &Binary, svma: u64| {
            svma.wrapping_sub(binary.elf.entry) < ENTRY_BYTES && binary.elf.is_executable()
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
