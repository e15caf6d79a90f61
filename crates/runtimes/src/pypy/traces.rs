//! The machine code that PyPy's JIT has made, and the inlined Python stack at each of its addresses.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use binary::arch::{self, Cpu};

/// Where a frame is, as the log words it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Location {
    Python {
        routine: Routine,
        line: u32,
    },
    /// A loop of the runtime itself, such as the matching of a regular expression.
    Builtin(Box<[u8]>),
    /// The frame that an operation hands to another trace. It ends the stack, and is no part of this trace.
    Callee(Rc<Location>),
    /// The log does not tell.
    Unknown,
}

/// The log has dots in place of the commas in a file's name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Routine {
    pub name: Box<[u8]>,
    pub file: Box<[u8]>,
    pub first_line: u32,
}

impl Location {
    pub fn routine(&self) -> Option<&Routine> {
        match self {
            Self::Python { routine, .. } => Some(routine),
            _ => None,
        }
    }

    pub fn is_in_same_function(&self, other: &Self) -> bool {
        self.routine() == other.routine()
    }
}

/// Root first.
pub type InlinedStack = Rc<[Rc<Location>]>;

/// The frames of the trace itself, and the one that it has handed on.
pub fn split_callee(stack: &[Rc<Location>]) -> (&[Rc<Location>], Option<&Location>) {
    match stack.split_last().map(|(last, own)| (&**last, own)) {
        Some((Location::Callee(callee), own)) => (own, Some(callee)),
        _ => (stack, None),
    }
}

/// A loop, a bridge or a trampoline.
#[derive(Default)]
pub struct Trace {
    pub cpu: Cpu,
    /// From the table of constants, which offsets count from, to the end of the stubs.
    pub extent: Range<u64>,
    /// Where it is called. A bridge is only jumped to.
    pub entry: Option<u64>,
    /// From the end of the prologue to the first stub.
    pub body: Range<u64>,
    pub code: Vec<u8>,
    /// It only calls the interpreter, for a function that has no compiled code yet.
    pub is_trampoline: bool,
    /// Ascending offsets. Each stack holds until the next.
    pub stacks: OnceCell<Vec<(u32, InlinedStack)>>,
    /// The address of each stub and that of the code which jumps there, ascending.
    pub stubs: OnceCell<Vec<(u64, u64)>>,
}

impl Trace {
    pub fn stack_at(&self, address: u64) -> Option<&InlinedStack> {
        let stacks = self.stacks.get()?;
        let address = if address >= self.body.end { self.origin_of_stub(address)? } else { address };
        let next = stacks.partition_point(|&(offset, _)| u64::from(offset) <= address - self.extent.start);
        stacks.get(next.saturating_sub(1)).map(|(_, stack)| stack)
    }

    pub fn code_at(&self, address: u64) -> &[u8] {
        self.code.get(address.wrapping_sub(self.extent.start) as usize..).unwrap_or_default()
    }

    /// Whether the instruction at `pc` may be reached other than from the one before it.
    pub fn is_landing_place(&self, pc: u64) -> bool {
        pc == self.body.start || (pc >= self.body.end && self.stubs().iter().any(|&(stub, _)| stub == pc))
    }

    /// Stubs hold the exits of guards and the slow paths, such as the allocation that starts a collection.
    fn origin_of_stub(&self, address: u64) -> Option<u64> {
        let stubs = self.stubs();
        stubs.get(stubs.partition_point(|&(stub, _)| stub <= address).saturating_sub(1)).map(|&(_, origin)| origin)
    }

    fn stubs(&self) -> &[(u64, u64)] {
        self.stubs.get_or_init(|| {
            let base = self.extent.start;
            let starts = self.stacks.get().into_iter().flatten().map(|&(offset, _)| base.saturating_add(offset.into()));
            let bounds: Vec<_> = [self.body.start].into_iter().chain(starts.skip(1)).chain([self.body.end]).collect();
            let mut stubs = Vec::new();
            for pair in bounds.windows(2) {
                let code = self.code.get((pair[0] - base) as usize..(pair[1] - base) as usize).unwrap_or_default();
                let targets = arch::jump_targets(self.cpu, code, pair[0]).into_iter();
                stubs
                    .extend(targets.filter(|to| (self.body.end..self.extent.end).contains(to)).map(|to| (to, pair[0])));
            }
            stubs.sort_unstable();
            stubs
        })
    }
}

#[derive(Clone, Default)]
pub struct Traces {
    by_start: BTreeMap<u64, Rc<Trace>>,
    /// The stack at each guard, since a bridge does not repeat the frames that it starts in.
    pub guards: FxHashMap<u64, InlinedStack>,
}

impl Traces {
    /// Nothing reports that code was freed, except that new code takes its place.
    pub fn add(&mut self, trace: Rc<Trace>) {
        while let Some((&start, _)) =
            self.by_start.range(..trace.extent.end).next_back().filter(|(_, old)| old.extent.end > trace.extent.start)
        {
            self.by_start.remove(&start);
        }
        self.by_start.insert(trace.extent.start, trace);
    }

    pub fn find(&self, address: u64) -> Option<&Trace> {
        self.by_start.range(..=address).next_back().map(|(_, trace)| &**trace).filter(|t| t.extent.contains(&address))
    }
}
