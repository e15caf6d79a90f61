//! Walking a native stack that has PyPy's compiled frames in it.
//!
//! Compiled code has no unwind tables, but all its frames look alike, and the thread's list of calls says where they are.

use protocol::arch::{LINK, PC, Registers, SP};
use protocol::record::PythonEntry;
use unwind::{Address, Caller, Gap, Hooks, Restart};
use walk::pypy::entry;

use super::arch::{self, Shape};
use super::roles::{Role, Roles};
use super::traces::Traces;
use crate::runtime::Sample;

/// A frame of compiled code.
#[derive(Clone, Copy)]
pub struct Compiled {
    /// A byte of the instruction that it is at, if that is known.
    pub address: Option<u64>,
    /// Its place in the list of calls. It has none during its prologue and its epilogue.
    pub call: Option<u64>,
}

/// Helps to unwind one sample, and notes what each frame is.
pub struct Walker<'a> {
    sample: &'a Sample<'a>,
    shape: &'static dyn Shape,
    traces: &'a Traces,
    known_roles: &'a mut Roles,
    /// The entries that unwinding has not passed, root first.
    entries: &'a [PythonEntry],
    /// These two have an item for each native frame, innermost first.
    pub roles: Vec<Role>,
    pub compiled: Vec<Option<Compiled>>,
}

impl Hooks for Walker<'_> {
    const SEES_EVERY_FRAME: bool = true;

    fn step(&mut self, registers: &Registers, address: Address) -> Option<Result<Caller, Gap>> {
        let (sp, is_own_stack) = (registers.sp(), self.sample.stack.is_own(registers.sp()));
        let is_ahead = |call: &PythonEntry| call.kind == entry::COMPILED_CALL && (call.address >= sp || !is_own_stack);
        self.entries = &self.entries[..self.entries.iter().rposition(is_ahead).map_or(0, |index| index + 1)];
        let call = self.entries.last().map(|call| call.address);
        let (found, role) = (self.compiled_at(registers, address, call), self.known_roles.at(address.inside()));
        self.compiled.push(found.map(|(frame, _)| frame));
        self.roles.push(role);
        match found {
            Some((_, Some(caller))) => Some(Ok(Some((caller, Address::Return(caller.pc()))))),
            Some((_, None)) => Some(Err(Gap::StackNotCopied)),
            None if role == Role::GreenletStart => Some(Ok(None)),
            None => self.native_caller(registers, address, call).map(|caller| Ok(Some(caller))),
        }
    }

    /// The next compiled frame is a place to go on from.
    fn restart(&mut self, sp: u64) -> Option<Restart> {
        let call = self.entries.iter().rfind(|call| call.kind == entry::COMPILED_CALL && call.address > sp)?.address;
        let mut caller = Registers::default();
        caller.set(SP, Some(call));
        caller.set(PC, self.shape.latest_return(self.sample.stack, call));
        Some(Restart { anchor: None, caller })
    }
}

impl<'a> Walker<'a> {
    pub fn new(sample: &'a Sample<'a>, traces: &'a Traces, known_roles: &'a mut Roles) -> Self {
        let shape = arch::shape(sample.space.cpu());
        Self { sample, shape, traces, known_roles, entries: sample.entries, roles: Vec::new(), compiled: Vec::new() }
    }

    fn is_in_module(&self, address: u64) -> bool {
        self.sample.space.find(address).is_some()
    }

    /// Whether a stack pointer is that of a listed frame, or of a helper that it has called.
    fn is_near(&self, call: Option<u64>, sp: u64) -> bool {
        call.and_then(|call| call.checked_sub(sp)).is_some_and(|depth| self.shape.is_within_helper(depth))
    }

    fn is_return_address(&self, pc: u64) -> bool {
        if self.is_in_module(pc) { self.sample.space.is_return_address(pc) } else { self.traces.find(pc).is_some() }
    }

    /// The ordinary walk believes a return address only if it can read the call before it. Generated code may be gone.
    fn native_caller(
        &self,
        registers: &Registers,
        address: Address,
        call: Option<u64>,
    ) -> Option<(Registers, Address)> {
        let rule = self.sample.space.table_rule(address.inside()).filter(|rule| !rule.is_signal_frame)?;
        let caller = self.sample.space.apply(&rule, registers, self.sample.stack).ok()??;
        // Only a leaf can have a frame of no size.
        (caller.sp() > registers.sp() || (caller.sp() == registers.sp() && registers.get(LINK).is_some()))
            .then_some(())?;
        let is_believed =
            self.is_return_address(caller.pc()) || (self.is_near(call, caller.sp()) && !self.is_in_module(caller.pc()));
        is_believed.then_some((caller, Address::Return(caller.pc())))
    }

    /// The compiled frame that is at `address`, if one is, and its caller. `call` is the nearest that is listed.
    fn compiled_at(
        &self,
        registers: &Registers,
        address: Address,
        call: Option<u64>,
    ) -> Option<(Compiled, Option<Registers>)> {
        let (sp, pc, stack, shape) = (registers.sp(), address.pc(), self.sample.stack, self.shape);
        if self.is_in_module(address.inside()) {
            return None;
        }
        let trace = self.traces.find(address.inside());
        let blamed = trace.map(|trace| {
            // An interrupt lands just after the slow instruction. Kernel time ends at the very one.
            let is_late = self.sample.raw.has_skid && !trace.is_landing_place(pc) && pc > trace.extent.start;
            if is_late { pc - 1 } else { address.inside() }
        });
        let is_leaf = matches!(address, Address::Interrupted(_));
        // The jump to a newer trace runs on the frame of the caller.
        let is_entering =
            |entry: u64| pc == entry || (call == Some(sp) && pc.wrapping_sub(entry) < shape.redirection_bytes());
        let has_no_frame = is_leaf
            && trace.is_some_and(|t| t.entry.is_some_and(is_entering) || shape.starts_with_return(t.code_at(pc)));
        if let Some(call) = call.filter(|_| !has_no_frame && self.is_near(call, sp)) {
            let is_compiled = |address| self.traces.find(address).is_some();
            let address =
                blamed.or_else(|| shape.return_of_helper(stack, registers, call, &is_compiled)?.checked_sub(1));
            return Some((Compiled { address, call: Some(call) }, shape.caller_of_frame(stack, call)));
        }
        let returns = |caller: &Registers| self.is_return_address(caller.pc());
        let caller = match trace {
            Some(_) if has_no_frame => shape.caller_at_entry(stack, registers),
            Some(_) => shape.caller_of_frame(stack, sp).filter(returns)?,
            // The way out of a failed guard is shared by all traces, and ends with the epilogue.
            None if is_leaf => shape
                .caller_of_frame(stack, sp)
                .filter(|caller| returns(caller) && self.enters_compiled_code(caller))?,
            None => return None,
        };
        Some((Compiled { address: blamed, call: None }, Some(caller)))
    }

    fn enters_compiled_code(&self, caller: &Registers) -> bool {
        self.sample.space.find(caller.pc()).is_none_or(|region| region.module.has_interpreter())
    }
}
