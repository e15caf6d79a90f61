//! Walking a copy of a native stack.
//!
//! Each step tries the unwind table, then analysis of the code, and believes a result only if it leads to a return
//! address. Where both fail there is a gap, and the walk starts again at the next point that a runtime can vouch for.
//! It never searches the stack for something that merely looks like a frame: stale ones look just as good.
//!
//! The framehop crate follows only three registers, which hand-written kernels outdo, and guesses by frame pointers
//! without saying so.

mod rule;
mod tables;
mod trail;

use std::cell::Cell;

use profile::state;
use walk::Memory;
use walk::arch::{FRAME_POINTER, Registers};

pub use rule::{Base, Formula, Lack, Rule, Value};
pub use tables::UnwindTables;
pub use trail::Trail;

use crate::address_space::AddressSpace;
use crate::stack_image::StackView;

const MAX_FRAMES: usize = 1 << 20;
/// How much a frame of varying size may hold and still be crossed without its frame pointer.
const MAX_VARYING_BYTES: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    /// The instruction that was about to run.
    Interrupted(u64),
    Return(u64),
}

impl Address {
    pub fn pc(self) -> u64 {
        let (Self::Interrupted(pc) | Self::Return(pc)) = self;
        pc
    }

    /// A byte of the instruction that the frame is at. For a caller that is the call, and not what follows it.
    pub fn inside(self) -> u64 {
        match self {
            Self::Interrupted(pc) => pc,
            Self::Return(pc) => pc.wrapping_sub(1),
        }
    }
}

/// It covers the stack from `sp` to `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NativeFrame {
    /// Missing in the frame at which the walk started again.
    pub address: Option<Address>,
    pub sp: u64,
    pub end: u64,
    /// Frames are missing between this one and its caller.
    pub gap_above: Option<Gap>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    UnknownCode,
    NoTable,
    BadReturnAddress,
    LostRegister,
    StackNotCopied,
    PythonUnreadable,
    PythonUnknown,
}

impl Gap {
    pub fn reason(self) -> &'static str {
        match self {
            Self::UnknownCode => "[code outside any known module]",
            Self::NoTable => state::NO_UNWIND_TABLE,
            Self::BadReturnAddress => state::BAD_RETURN_ADDRESS,
            Self::LostRegister => state::LOST_REGISTER,
            Self::StackNotCopied => "[stack not copied]",
            Self::PythonUnreadable => "[Python frames were changing]",
            Self::PythonUnknown => "[interpreter not yet found]",
        }
    }
}

/// A frame from which the walk can go on.
pub struct Restart {
    /// An address within it.
    pub anchor: u64,
    pub caller: Registers,
}

/// The frames of one walk, innermost first. It keeps its buffers between samples.
#[derive(Default)]
pub struct Walk {
    pub frames: Vec<NativeFrame>,
    /// Of the last frames that were walked, as far back as a later walk may take them over.
    fingerprints: Vec<u64>,
}

impl Walk {
    /// `restart` gives the first frame above a stack pointer from which the walk can go on.
    pub fn unwind(
        &mut self,
        space: &AddressSpace,
        stack: &StackView,
        registers: Registers,
        restart: impl FnMut(u64) -> Option<Restart>,
        trail: &mut Trail,
    ) {
        let watched = Watched { stack, read_end: Cell::new(0) };
        let has_met_trail = self.walk_to(trail, space, &watched, registers, restart);
        if !has_met_trail {
            trail.clear();
        }
        let walked = self.frames.len();
        self.frames.extend(trail.frames());
        let new = self.frames[..walked].iter().copied().rev().zip(self.fingerprints.iter().copied().rev());
        trail.extend(new, watched.read_end.get());
    }

    /// Tells whether it has met the trail before the root.
    fn walk_to(
        &mut self,
        trail: &mut Trail,
        space: &AddressSpace,
        stack: &Watched,
        mut registers: Registers,
        mut restart: impl FnMut(u64) -> Option<Restart>,
    ) -> bool {
        let Self { frames, fingerprints } = self;
        frames.clear();
        fingerprints.clear();
        let mut address = Address::Interrupted(registers.pc());
        while frames.len() < MAX_FRAMES {
            let sp = registers.sp();
            // Changes are known only for the thread's own stack, and an interrupted frame depends on every register.
            if matches!(address, Address::Return(_)) && stack.stack.is_own(sp) {
                let fingerprint = trail::fingerprint(&registers);
                if trail.meets(sp, fingerprint) {
                    return true;
                }
                fingerprints.push(fingerprint);
            } else {
                fingerprints.clear();
            }
            let frame = NativeFrame { address: Some(address), sp, end: sp, gap_above: None };
            match step(space, stack, &registers, address) {
                Ok(None) => {
                    frames.push(frame);
                    return false;
                }
                Ok(Some((caller, caller_address))) => {
                    // A signal frame may lead to another stack, and then covers nothing in between.
                    let end = if matches!(caller_address, Address::Return(_)) { caller.sp() } else { sp };
                    frames.push(NativeFrame { end, ..frame });
                    (registers, address) = (caller, caller_address);
                }
                Err(gap) => {
                    fingerprints.clear();
                    frames.push(NativeFrame { gap_above: Some(gap), ..frame });
                    let Some(Restart { anchor, caller }) = restart(sp) else { return false };
                    frames.push(NativeFrame { address: None, sp: anchor, end: caller.sp(), gap_above: None });
                    (registers, address) = (caller, Address::Return(caller.pc()));
                }
            }
        }
        fingerprints.clear();
        if let Some(last) = frames.last_mut() {
            last.gap_above = Some(Gap::StackNotCopied);
        }
        false
    }
}

/// A stack that notes how far up it has been read.
struct Watched<'a> {
    stack: &'a StackView<'a>,
    read_end: Cell<u64>,
}

impl Memory for Watched<'_> {
    #[inline]
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.read_end.set(self.read_end.get().max(address.saturating_add(buffer.len() as u64)));
        self.stack.read(address, buffer)
    }
}

pub type Caller = Option<(Registers, Address)>;

pub fn step(space: &AddressSpace, stack: &impl Memory, registers: &Registers, address: Address) -> Result<Caller, Gap> {
    let by_table = space.table_rule(address.inside()).map(|rule| match follow(&rule, stack, registers) {
        Err(Gap::LostRegister) if registers.get(FRAME_POINTER).is_none() => {
            without_frame_pointer(space, &rule, stack, registers, address).ok_or(Gap::LostRegister)
        }
        followed => followed,
    });
    match by_table {
        Some(Ok(None)) => return Ok(None),
        Some(Ok(Some(caller @ (_, Address::Interrupted(_))))) => return Ok(Some(caller)),
        Some(Ok(Some(caller @ (_, Address::Return(pc))))) if space.is_return_address(pc) => return Ok(Some(caller)),
        _ => {}
    }
    // Assembly code sometimes has a table that says nothing of what it does to the stack.
    let by_code = space.analysed_rule(address.pc()).map(|rule| follow(&rule, stack, registers));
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

/// The function's own code tells where its frame pointer is. If the frame's size varies, as in libffi's calls, only a
/// return address close by that follows a call of this very function will do.
fn without_frame_pointer(
    space: &AddressSpace,
    rule: &Rule,
    stack: &impl Memory,
    registers: &Registers,
    address: Address,
) -> Option<Caller> {
    let region = space.find(address.inside())?;
    let (binary, inside) = (&region.module.binary, region.stated(address.inside()));
    let caller_at = |distance: u64| {
        let mut registers = *registers;
        registers.set(FRAME_POINTER, registers.sp().checked_add(distance));
        follow(rule, stack, &registers).ok()?
    };
    let caller = match binary.frame_pointer_distance(inside, region.stated(address.pc())) {
        Some(distance) => caller_at(distance),
        None => (0..=MAX_VARYING_BYTES)
            .step_by(size_of::<u64>())
            .filter_map(caller_at)
            .find(|(_, to)| binary.has_called(region.stated(to.pc()), inside)),
    };
    caller.map(Some)
}

fn follow(rule: &Rule, stack: &impl Memory, registers: &Registers) -> Result<Caller, Gap> {
    match rule.apply(registers, stack) {
        Ok(None) => Ok(None),
        Ok(Some(caller)) if rule.is_signal_frame => Ok(Some((caller, Address::Interrupted(caller.pc())))),
        // `vfork` keeps its return address in a register, and so has a frame of no size.
        Ok(Some(caller))
            if caller.sp() > registers.sp() || (caller.sp() == registers.sp() && caller.pc() != registers.pc()) =>
        {
            Ok(Some((caller, Address::Return(caller.pc()))))
        }
        Ok(Some(_)) => Err(Gap::BadReturnAddress),
        Err(Lack::Register) => Err(Gap::LostRegister),
        Err(Lack::Memory) => Err(Gap::StackNotCopied),
    }
}
