//! One ELF file, and what has been worked out about its code. Processes that load the same file share it.

use std::cell::RefCell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::Files;
use crate::arch::{self, ReferenceKind};
use crate::cfi::{Rule, UnwindTables};
use crate::elf::Elf;
use crate::go;
use crate::memo::Memo;
use crate::symbols::Symbols;

/// Each takes a search through all the code.
const MAX_JUMPERS: usize = 16;

/// What a call instruction leads to.
pub enum Callee {
    Own(u64),
    Imported(&'static str),
    /// It goes through a pointer.
    Unknown,
}

pub struct Binary {
    pub path: PathBuf,
    pub elf: Elf,
    pub symbols: Symbols,
    is_go: bool,
    table_rules: Memo<Option<Rc<Rule>>>,
    analysed_rules: Memo<Option<Rc<Rule>>>,
    distinct_rules: RefCell<FxHashSet<Rc<Rule>>>,
    return_addresses: Memo<bool>,
    frame_pointer_distances: Memo<Option<u64>>,
    /// The instructions that a jump may lead to, by the start of their function.
    landing_places: Memo<Rc<[u64]>>,
    /// By the start of a function, and by the hash of an imported name.
    returns_from: [Memo<Rc<[u64]>>; 2],
}

impl Binary {
    /// Without its bytes, a module still gives its name to its frames.
    pub fn new(path: &Path, bytes: &'static [u8], files: Arc<dyn Files>) -> Self {
        let elf = Elf::parse(bytes);
        Self {
            path: path.to_owned(),
            symbols: Symbols::new(bytes, path, files),
            elf,
            is_go: elf.is_go(),
            table_rules: Memo::default(),
            analysed_rules: Memo::default(),
            distinct_rules: RefCell::default(),
            return_addresses: Memo::default(),
            frame_pointer_distances: Memo::default(),
            landing_places: Memo::default(),
            returns_from: Default::default(),
        }
    }

    pub fn name(&self) -> String {
        crate::text::path_text(self.path.file_name().map_or(&*self.path, Path::new))
    }

    pub fn tables(&self) -> Option<&UnwindTables> {
        self.symbols.unwind_tables()
    }

    /// The rule that the call frame information gives for the instruction that holds `address`.
    pub fn table_rule(&self, address: u64) -> Option<Rc<Rule>> {
        let cpu = self.elf.cpu;
        let read = || match self.is_go && !self.symbols.is_in_eh_frame(address) {
            true => go::rule(self, address),
            false => arch::checked_rule(
                cpu,
                &self.elf,
                self.tables()?.rule(address)?,
                &|| self.table_extent(address),
                address,
            ),
        };
        self.table_rules
            .get(address, || Some(self.shared(arch::signal_frame_rule(cpu, &self.elf, address).or_else(read)?)))
    }

    /// Interns a rule. A file has far fewer different rules than addresses, and those few stay in the processor's cache.
    fn shared(&self, rule: Rule) -> Rc<Rule> {
        let mut rules = self.distinct_rules.borrow_mut();
        rules.get(&rule).cloned().unwrap_or_else(|| {
            let rule = Rc::new(rule);
            rules.insert(rule.clone());
            rule
        })
    }

    /// The rule that symbolic execution finds, for code whose table is missing or wrong.
    pub fn analysed_rule(&self, pc: u64) -> Option<Rc<Rule>> {
        let code_at = |at| self.elf.code_at(at).map(Into::into);
        let analyse = || arch::rule_from_code(self.elf.cpu, pc, &code_at, &|at| self.starts_function(at));
        self.analysed_rules.get(pc, || Some(self.shared(analyse()?)))
    }

    /// Whether a call, or the kernel's delivery of a signal, can have left this on the stack.
    pub fn is_return_address(&self, pc: u64) -> bool {
        self.return_addresses.get(pc, || {
            // A JIT compiler may register a table without the code.
            self.elf.code_before(pc).map_or_else(
                || self.table_extent(pc.wrapping_sub(1)).is_some(),
                |code| arch::ends_with_call(self.elf.cpu, code, pc),
            ) || self.table_rule(pc.wrapping_sub(1)).is_some_and(|rule| rule.is_signal_frame)
                || (self.is_go && go::is_goroutine_root(self, pc))
        })
    }

    /// How far the frame pointer is above the stack pointer at `pc`, in the function that holds `inside`.
    pub fn frame_pointer_distance(&self, inside: u64, pc: u64) -> Option<u64> {
        self.frame_pointer_distances.get(pc, || {
            let extent = self.table_extent(inside)?;
            arch::frame_pointer_distance(self.elf.cpu, self.elf.code(&extent)?, extent.start, pc)
        })
    }

    /// Whether the instruction before `pc` is a direct call of the function that holds `inside`.
    pub fn has_called(&self, pc: u64, inside: u64) -> bool {
        self.table_extent(inside).is_some_and(|extent| Some(extent.start) == self.elf.callee_before(pc))
    }

    pub fn callee_before(&self, pc: u64) -> Callee {
        let Some(target) = self.elf.callee_before(pc) else { return Callee::Unknown };
        self.symbols.stubs().target(target).map_or(Callee::Own(target), Callee::Imported)
    }

    /// Where the function at `start` can return to after a direct call, of itself or of one that jumps to it.
    pub fn returns_from(&self, start: u64) -> Rc<[u64]> {
        self.returns_from[0].get(start, || {
            let (calls, jumps): (Vec<_>, _) =
                self.elf.transfers_to(start).partition(|it| it.kind == ReferenceKind::Call);
            let jumpers: FxHashSet<_> =
                jumps.iter().filter_map(|jump| Some(self.table_extent(jump.at)?.start)).collect();
            let others = jumpers.into_iter().filter(|&jumper| jumper != start).take(MAX_JUMPERS);
            let further = others.flat_map(|jumper| self.elf.transfers_to(jumper));
            let calls = calls.into_iter().chain(further.filter(|it| it.kind == ReferenceKind::Call));
            let after = |at: u64| {
                (at..).skip(1).take(arch::call_bytes(self.elf.cpu)).find(|&pc| self.elf.callee_before(pc).is_some())
            };
            calls.filter_map(|call| after(call.at)).collect()
        })
    }

    /// The same for a function of another file.
    pub fn returns_from_import(&self, name: &str) -> Rc<[u64]> {
        self.returns_from[1].get(walk::hash::bytes(0, name.as_bytes()), || {
            let stubs = self.symbols.links_with(name).then(|| self.symbols.stubs().leading_to(name));
            stubs.into_iter().flatten().flat_map(|stub| self.returns_from(stub).to_vec()).collect()
        })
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
        let find =
            || arch::landing_places(self.elf.cpu, self.elf.code(&extent).unwrap_or_default(), extent.start).into();
        if self.landing_places.get(extent.start, find).binary_search(&pc).is_ok() { pc } else { pc - 1 }
    }

    /// Whether a thread that the kernel leaves at this address had made a system call.
    pub fn is_at_system_call(&self, svma: u64) -> bool {
        arch::is_at_system_call(self.elf.cpu, &self.elf, svma)
    }
}
