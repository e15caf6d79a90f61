//! One ELF file, and what has been worked out about its code. Processes that load the same file share it.
//!
//! Addresses here are the ones that the file states.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use object::{Object, ObjectSection};
use rustc_hash::FxHashSet;
use walk::elf;

use crate::arch;
use crate::contents::Contents;
use crate::memo::Memo;
use crate::symbols::{MapFile, Symbols};
use crate::unwind::{Rule, UnwindTables};

pub struct Binary {
    pub path: PathBuf,
    pub contents: Contents,
    pub symbols: Symbols,
    tables: OnceCell<Option<UnwindTables>>,
    table_rules: Memo<Option<Rc<Rule>>>,
    analysed_rules: Memo<Option<Rc<Rule>>>,
    distinct_rules: RefCell<FxHashSet<Rc<Rule>>>,
    return_addresses: Memo<bool>,
    frame_pointer_distances: Memo<Option<u64>>,
    /// By the start of a function.
    landing_places: Memo<Rc<[u64]>>,
}

impl Binary {
    /// Without its bytes, a module still gives its name to its frames.
    pub fn new(path: &Path, bytes: &'static [u8], map_file: MapFile) -> Self {
        Self {
            path: path.to_owned(),
            contents: Contents::new(bytes),
            symbols: Symbols::new(bytes, path, map_file),
            tables: OnceCell::new(),
            table_rules: Memo::default(),
            analysed_rules: Memo::default(),
            distinct_rules: RefCell::default(),
            return_addresses: Memo::default(),
            frame_pointer_distances: Memo::default(),
            landing_places: Memo::default(),
        }
    }

    pub fn name(&self) -> String {
        crate::sources::path_text(self.path.file_name().map_or(&*self.path, Path::new))
    }

    pub fn tables(&self) -> Option<&UnwindTables> {
        let linked = || {
            let header = self.contents.segment(elf::EH_FRAME_HEADER)?;
            UnwindTables::from_header(header.address, |address| self.contents.bytes_at(address))
        };
        let scanned = || {
            let file = object::File::parse(self.contents.bytes).ok()?;
            let section = file.section_by_name(".eh_frame")?;
            Some(UnwindTables::from_section(section.address(), section.data().ok()?))
        };
        self.tables.get_or_init(|| linked().or_else(scanned)).as_ref()
    }

    pub fn table_rule(&self, address: u64) -> Option<Rc<Rule>> {
        self.table_rules.get(address, || Some(self.shared(self.tables()?.rule(address)?)))
    }

    /// A file has far fewer different rules than addresses, and those few stay in the cache.
    fn shared(&self, rule: Rule) -> Rc<Rule> {
        let mut rules = self.distinct_rules.borrow_mut();
        rules.get(&rule).cloned().unwrap_or_else(|| {
            let rule = Rc::new(rule);
            rules.insert(rule.clone());
            rule
        })
    }

    pub fn analysed_rule(&self, pc: u64) -> Option<Rc<Rule>> {
        let analyse = || arch::rule_from_code(pc, |at| self.contents.code_at(at), |at| self.starts_function(at));
        self.analysed_rules.get(pc, || Some(self.shared(analyse()?)))
    }

    /// Whether a call, or the kernel's delivery of a signal, can have left this on the stack.
    pub fn is_return_address(&self, pc: u64) -> bool {
        self.return_addresses.get(pc, || {
            let mut before =
                (1..=arch::CALL_BYTES as u64).rev().filter_map(|len| self.contents.code(&(pc.checked_sub(len)?..pc)));
            // A JIT compiler may register a table without the code.
            before.next().map_or_else(|| self.table_extent(pc.wrapping_sub(1)).is_some(), arch::ends_with_call)
                || self.table_rule(pc.wrapping_sub(1)).is_some_and(|rule| rule.is_signal_frame)
        })
    }

    /// From the stack pointer at `pc`, in the function that holds `inside`.
    pub fn frame_pointer_distance(&self, inside: u64, pc: u64) -> Option<u64> {
        self.frame_pointer_distances.get(pc, || {
            let extent = self.table_extent(inside)?;
            arch::frame_pointer_distance(self.contents.code(&extent)?, extent.start, pc)
        })
    }

    /// Whether the instruction before `pc` is a direct call of the function that holds `inside`.
    pub fn has_called(&self, pc: u64, inside: u64) -> bool {
        let call = self.contents.code(&(pc.saturating_sub(arch::CALL_BYTES as u64)..pc));
        let target = call.and_then(|call| arch::call_target(call, pc));
        self.table_extent(inside).is_some_and(|extent| Some(extent.start) == target)
    }

    pub fn starts_function(&self, address: u64) -> bool {
        self.table_extent(address).is_some_and(|extent| extent.start == address)
    }

    pub fn table_extent(&self, address: u64) -> Option<Range<u64>> {
        self.tables()?.function_before(address).filter(|extent| extent.contains(&address))
    }

    pub fn function_extent(&self, address: u64) -> Option<Range<u64>> {
        self.table_extent(address).or_else(|| self.symbols.symbol_at(address).map(|symbol| symbol.extent))
    }

    /// A byte of the instruction that took the time, for an interrupt that came before the one at `pc`. That is the
    /// previous instruction, unless control may have come from elsewhere.
    pub fn blamed_byte(&self, pc: u64) -> u64 {
        let Some(extent) = self.function_extent(pc) else { return pc };
        let find = || arch::landing_places(self.contents.code(&extent).unwrap_or_default(), extent.start).into();
        if self.landing_places.get(extent.start, find).binary_search(&pc).is_ok() { pc } else { pc - 1 }
    }
}
