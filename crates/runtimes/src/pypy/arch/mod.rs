//! The shape of PyPy's compiled code on each processor: its native frame, which is the same for every trace, and how a
//! trace begins and ends.

mod aarch64;
mod x86_64;

use protocol::arch::{Cpu, Registers};
use walk::Memory;

/// Whether an address is in a trace.
pub type IsCompiled<'a> = &'a dyn Fn(u64) -> bool;

/// `frame` is always the stack pointer of a trace's native frame.
pub trait Shape {
    fn caller_of_frame(&self, stack: &dyn Memory, frame: u64) -> Option<Registers>;

    /// Of a trace that has no frame yet, or none any more.
    fn caller_at_entry(&self, stack: &dyn Memory, registers: &Registers) -> Registers;

    /// Whether a stack pointer this far below a frame is still that frame's, or that of a helper: one of the small
    /// routines that traces share, such as the slow path of an allocation.
    fn is_within_helper(&self, depth: u64) -> bool;

    /// Where the latest call that a frame has made returns to, if that has a fixed place.
    fn latest_return(&self, stack: &dyn Memory, frame: u64) -> Option<u64>;

    /// Addresses among which that is, without unwinding. `code` is the memory of the process.
    fn possible_returns(&self, stack: &dyn Memory, registers: &Registers, frame: u64, code: &dyn Memory) -> Vec<u64>;

    /// Where a helper with these registers returns to, in the trace whose frame it runs on.
    fn return_of_helper(
        &self,
        stack: &dyn Memory,
        registers: &Registers,
        frame: u64,
        is_compiled: IsCompiled,
    ) -> Option<u64>;

    /// How much of a trace's start is overwritten with a jump, when another trace takes its calls.
    fn redirection_bytes(&self) -> u64;

    fn starts_with_return(&self, code: &[u8]) -> bool;

    fn ends_with_return(&self, code: &[u8]) -> bool;

    /// The offset of a trace's first instruction, which follows its table of constants, and whether it is called there.
    fn first_instruction(&self, code: &[u8]) -> Option<(usize, bool)>;

    /// Where the stubs start: after the first instruction that leaves for good.
    fn end_of_body(&self, code: &[u8], address: u64) -> Option<u64>;
}

pub fn shape(cpu: Cpu) -> &'static dyn Shape {
    match cpu {
        Cpu::X86_64 => &x86_64::Code,
        Cpu::Aarch64 => &aarch64::Code,
    }
}
