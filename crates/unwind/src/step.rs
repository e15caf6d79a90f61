//! From one frame to its caller.
//!
//! A step tries the call frame information, then symbolic execution of the code, and believes a result only if it leads
//! to a return address. It never searches the stack for something that merely looks like a frame, since stale ones look
//! just as good.
//!
//! The framehop crate follows only three registers, which hand-written kernels outdo, and guesses by frame pointers
//! without saying so.

use binary::cfi::{Lack, Rule};
use protocol::arch::{FRAME_POINTER, Registers};
use walk::Memory;

use crate::{Address, AddressSpace, Gap, Module};

/// How much a frame of varying size may hold and still be crossed without its frame pointer.
const MAX_VARYING_BYTES: u64 = 256;

/// Nothing in a thread's first frame.
pub type Caller = Option<(Registers, Address)>;

pub fn step(
    space: &AddressSpace<impl Module>,
    stack: &impl Memory,
    registers: &Registers,
    address: Address,
) -> Result<Caller, Gap> {
    let by_table = by_table(space, stack, registers, address);
    match by_table {
        Some(Ok(None)) => return Ok(None),
        Some(Err(Gap::StackSwitch)) => return Err(Gap::StackSwitch),
        Some(Ok(Some(caller @ (_, Address::Interrupted(_))))) => return Ok(Some(caller)),
        Some(Ok(Some(caller @ (_, Address::Return(pc))))) if space.is_return_address(pc) => return Ok(Some(caller)),
        _ => {}
    }
    // Assembly code sometimes has a table that says nothing of what it does to the stack.
    let by_code = space.analysed_rule(address.pc()).map(|rule| follow(space, &rule, stack, registers));
    match (by_table, by_code) {
        (_, Some(Ok(Some(caller @ (_, to))))) if space.is_return_address(to.pc()) => Ok(Some(caller)),
        // A coroutine's first function is set up to return to the start of another, which nothing has called.
        (Some(Ok(Some((_, to)))), _) if space.starts_function(to.pc()) || to.pc() == 0 => Ok(None),
        _ if space.is_loader_entry(address.inside()) => Ok(None),
        (None, _) if space.is_program_entry(address.inside()) => Ok(None),
        (Some(Err(gap)), _) | (None, Some(Err(gap @ Gap::StackNotCopied))) => Err(gap),
        (Some(Ok(_)), _) => Err(Gap::BadReturnAddress),
        (None, _) if space.find(address.inside()).is_some() => Err(Gap::NoTable),
        (None, _) => Err(Gap::UnknownCode),
    }
}

/// Nothing if there is no table.
#[inline]
pub(crate) fn by_table(
    space: &AddressSpace<impl Module>,
    stack: &impl Memory,
    registers: &Registers,
    address: Address,
) -> Option<Result<Caller, Gap>> {
    space.table_rule(address.inside()).map(|rule| match follow(space, &rule, stack, registers) {
        Err(Gap::LostRegister) if registers.get(FRAME_POINTER).is_none() => {
            without_frame_pointer(space, &rule, stack, registers, address).ok_or(Gap::LostRegister)
        }
        followed => followed,
    })
}

/// The function's own code tells where its frame pointer is. If the frame's size varies, as in libffi's calls, only a
/// return address close by that follows a call of this very function will do.
fn without_frame_pointer(
    space: &AddressSpace<impl Module>,
    rule: &Rule,
    stack: &impl Memory,
    registers: &Registers,
    address: Address,
) -> Option<Caller> {
    let region = space.find(address.inside())?;
    let (binary, inside) = (region.module.binary(), region.svma(address.inside()));
    let caller_at = |distance: u64| {
        let mut registers = *registers;
        registers.set(FRAME_POINTER, registers.sp().checked_add(distance));
        follow(space, rule, stack, &registers).ok()?
    };
    let caller = match binary.frame_pointer_distance(inside, region.svma(address.pc())) {
        Some(distance) => caller_at(distance),
        None => (0..=MAX_VARYING_BYTES)
            .step_by(size_of::<u64>())
            .filter_map(caller_at)
            .find(|(_, to)| binary.has_called(region.svma(to.pc()), inside)),
    };
    caller.map(Some)
}

fn follow(
    space: &AddressSpace<impl Module>,
    rule: &Rule,
    stack: &impl Memory,
    registers: &Registers,
) -> Result<Caller, Gap> {
    match space.apply(rule, registers, stack) {
        Ok(None) => Ok(None),
        Ok(Some(caller)) if rule.is_signal_frame => Ok(Some((caller, Address::Interrupted(caller.pc())))),
        // A function that keeps its return address in a register may have a frame of no size.
        Ok(Some(caller))
            if caller.sp() > registers.sp() || (caller.sp() == registers.sp() && caller.pc() != registers.pc()) =>
        {
            Ok(Some((caller, Address::Return(caller.pc()))))
        }
        Ok(Some(_)) => Err(Gap::BadReturnAddress),
        Err(Lack::Register) => Err(Gap::LostRegister),
        Err(Lack::OtherStack) => Err(Gap::StackSwitch),
        Err(Lack::Memory) => Err(Gap::StackNotCopied),
    }
}
