//! Walking a native stack that has PyPy's compiled frames in it.
//!
//! Compiled code has no unwind tables, but all its frames look alike, and the thread's list of calls says where they are.

use walk::Memory;
use walk::arch::{Registers, SP};
use walk::pypy::entry;

use super::Sample;
use super::roles::Role;
use super::traces::Traces;
use crate::arch::pypy::{HELPER_BYTES, RETURN_INSTRUCTION, caller_at_entry, caller_of_frame, latest_return};
use crate::unwind::{self, Address, Gap, NativeFrame};

const MAX_FRAMES: usize = 1 << 20;

/// A frame of compiled code.
#[derive(Clone, Copy)]
pub struct Compiled {
    /// A byte of the instruction that it is at, if that is known.
    pub address: Option<u64>,
    /// Its place in the list of calls. It has none during its prologue and its epilogue.
    pub call: Option<u64>,
}

/// Fills `native`, innermost first, and `compiled` beside it. Returns the role of each frame.
pub fn unwind(
    sample: &Sample,
    traces: &Traces,
    role_of: &mut impl FnMut(&NativeFrame) -> Role,
    native: &mut Vec<NativeFrame>,
    compiled: &mut Vec<Option<Compiled>>,
) -> Vec<Role> {
    let walker = Walker { sample, traces };
    let calls = sample.entries.iter().rev().filter(|call| call.kind == entry::COMPILED_CALL);
    let mut calls = calls.map(|call| call.address).peekable();
    let mut roles = Vec::new();
    native.clear();
    compiled.clear();

    let mut next = Some((sample.header.registers, Address::Interrupted(sample.header.registers.pc())));
    while let Some((registers, address)) = next.take().filter(|_| native.len() < MAX_FRAMES) {
        let sp = registers.sp();
        while calls.next_if(|&call| call < sp && sample.stack.is_own(sp)).is_some() {}
        let mut frame = NativeFrame { address: Some(address), sp, end: sp, gap_above: None };
        let (found, role) = (walker.compiled(&registers, address, calls.peek().copied()), role_of(&frame));
        let caller = match found {
            Some((_, caller)) => {
                caller.map(|caller| Some((caller, Address::Return(caller.pc())))).ok_or(Gap::StackNotCopied)
            }
            None if role == Role::GreenletStart => Ok(None),
            None => walker.native_caller(&registers, address, calls.peek().copied()),
        };
        match caller {
            Ok(caller) => next = caller,
            Err(gap) => {
                frame.gap_above = Some(gap);
                // The next compiled frame is a place to go on from.
                next = calls.clone().find(|&call| call > sp).map(|call| {
                    let mut registers = Registers::default();
                    registers.set(SP, Some(call));
                    (registers, Address::Return(latest_return(sample.stack, call).unwrap_or(0)))
                });
            }
        }
        native.push(frame);
        compiled.push(found.map(|(frame, _)| frame));
        roles.push(role);
    }
    roles
}

struct Walker<'a> {
    sample: &'a Sample<'a>,
    traces: &'a Traces,
}

impl Walker<'_> {
    fn is_in_module(&self, address: u64) -> bool {
        self.sample.space.find(address).is_some()
    }

    fn is_return_address(&self, pc: u64) -> bool {
        if self.is_in_module(pc) { self.sample.space.is_return_address(pc) } else { self.traces.find(pc).is_some() }
    }

    /// The ordinary walk believes a return address only if it can read the call before it. Generated code may be gone.
    fn native_caller(&self, registers: &Registers, address: Address, call: Option<u64>) -> Result<unwind::Caller, Gap> {
        let Sample { space, stack, .. } = *self.sample;
        if let Some(rule) = space.table_rule(address.inside()).filter(|rule| !rule.is_signal_frame)
            && let Ok(Some(caller)) = rule.apply(registers, stack)
            && caller.sp() > registers.sp()
            && (self.is_return_address(caller.pc()) || (is_near(call, caller.sp()) && !self.is_in_module(caller.pc())))
        {
            return Ok(Some((caller, Address::Return(caller.pc()))));
        }
        unwind::step(space, stack, registers, address)
    }

    /// The compiled frame that is at `address`, if one is, and its caller. `call` is the nearest that is listed.
    fn compiled(
        &self,
        registers: &Registers,
        address: Address,
        call: Option<u64>,
    ) -> Option<(Compiled, Option<Registers>)> {
        let (sp, pc, stack) = (registers.sp(), address.pc(), self.sample.stack);
        if self.is_in_module(address.inside()) {
            return None;
        }
        let trace = self.traces.find(address.inside());
        let blamed = trace.map(|trace| {
            // An interrupt lands just after the slow instruction. Kernel time ends at the very one.
            let is_late = self.sample.header.user_ns > 0 && !trace.is_landing_place(pc) && pc > trace.extent.start;
            if is_late { pc - 1 } else { address.inside() }
        });
        let is_leaf = matches!(address, Address::Interrupted(_));
        let has_no_frame =
            is_leaf && trace.is_some_and(|t| t.entry == Some(pc) || t.byte(pc) == Some(RETURN_INSTRUCTION));
        if let Some(call) = call.filter(|_| !has_no_frame && is_near(call, sp)) {
            // Below the frame, the outermost return address is that of its own latest call.
            let mut below = (sp / 8..call / 8).rev().filter_map(|word| stack.word(word * 8)?.checked_sub(1));
            let address = blamed.or_else(|| below.find(|&address| self.traces.find(address).is_some()));
            return Some((Compiled { address, call: Some(call) }, caller_of_frame(stack, call)));
        }
        let returns = |caller: &Registers| self.is_return_address(caller.pc());
        let caller = match trace {
            Some(_) if has_no_frame => caller_at_entry(stack, registers),
            Some(_) => caller_of_frame(stack, sp).filter(returns)?,
            // The way out of a failed guard is shared by all traces, and ends with the epilogue.
            None if is_leaf => {
                caller_of_frame(stack, sp).filter(|caller| returns(caller) && self.enters_compiled_code(caller))?
            }
            None => return None,
        };
        Some((Compiled { address: blamed, call: None }, Some(caller)))
    }

    fn enters_compiled_code(&self, caller: &Registers) -> bool {
        self.sample.space.find(caller.pc()).is_none_or(|region| super::is_stock_name(&region.module.binary.name()))
    }
}

/// Whether a stack pointer is that of a listed frame, or of a helper that it has called.
fn is_near(call: Option<u64>, sp: u64) -> bool {
    call.and_then(|call| call.checked_sub(sp)).is_some_and(|depth| depth <= HELPER_BYTES)
}
