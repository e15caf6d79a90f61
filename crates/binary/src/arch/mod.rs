//! Everything that decodes instructions. No other module of this crate knows a processor's encodings.
//!
//! The folders of the processors have the same files, and both are built on any machine.

pub mod aarch64;
mod symbolic_state;
pub mod x86_64;

use std::borrow::Cow;
use std::ops::Range;

pub use protocol::arch::Cpu;

use crate::elf::Elf;
use crate::rule::Rule;

/// Gives the bytes from an address on.
pub type CodeAt<'a> = &'a dyn Fn(u64) -> Option<Cow<'static, [u8]>>;

/// Declares what each processor's module has, and a function of the same name that asks the right one.
macro_rules! for_each_cpu {
    ($($(#[$meaning:meta])* fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        $(#[$meaning])*
        pub fn $name(cpu: Cpu, $($argument: $type),*) -> $result {
            match cpu {
                Cpu::X86_64 => x86_64::$name($($argument),*),
                Cpu::Aarch64 => aarch64::$name($($argument),*),
            }
        }
    )*};
}

for_each_cpu! {
    /// A call instruction is at most this long, leaving prefixes aside.
    fn call_bytes() -> usize;
    /// How far the CFA is above the stack pointer when a function is entered.
    fn entry_frame_bytes() -> i64;
    /// Whether the address just after these bytes, which is `end`, can be a return address.
    fn ends_with_call(code: &[u8], end: u64) -> bool;
    /// Whether a thread that the kernel leaves at this address had made a system call. The address is that of the next
    /// instruction, or that of the call itself if the kernel will start it again, and may have been moved one byte back.
    fn is_at_system_call(elf: &Elf, address: u64) -> bool;
    fn jump_targets(code: &[u8], address: u64) -> Vec<u64>;
    /// The instructions of a function that may be reached other than from the one before, in ascending order.
    fn landing_places(code: &[u8], address: u64) -> Vec<u64>;

    /// False only if the straight path from the function's start overwrites the register before anything can have read it.
    fn reads_first_argument(code: &[u8], address: u64) -> bool;
    /// How far the frame pointer is above the stack pointer at `pc`, in the function whose `code` is at `start`. Nothing
    /// if that is not fixed.
    fn frame_pointer_distance(code: &[u8], start: u64, pc: u64) -> Option<u64>;
    /// The stubs in a PLT section. `stub_size` is 0 where the linker did not state it.
    fn stubs(code: &[u8], address: u64, stub_size: u64) -> Vec<(Range<u64>, StubTarget)>;

    /// Those in one function's code, ascending.
    fn references(code: &[u8], address: u64) -> Vec<Reference>;
    /// Where a direct call that ends with these bytes, at `end`, leads.
    fn call_target(code: &[u8], end: u64) -> Option<u64>;
    /// The direct calls of `target` and the jumps to it. It searches for their encodings.
    fn transfers_to(code: &[u8], address: u64, target: u64) -> Vec<Reference>;
    /// The addresses within `image` that the instructions mention, up to the first return.
    fn mentioned_addresses(code: &[u8], address: u64, image: Range<u64>) -> Vec<u64>;
    /// Every number in the instructions that may be an address, of code or of data.
    fn possible_addresses(code: &[u8], address: u64) -> Vec<u64>;
    /// The instructions that put `target` into a register, as for a call's first arguments. It searches for their
    /// encodings, since decoding a whole library takes too long.
    fn loads_of_address(code: &[u8], address: u64, target: u64) -> Vec<u64>;

    /// Writes `target` into the place at `address`, whose bytes come first in `place`. False if the kind is unknown.
    fn relocate(relocation: &object::Relocation, place: &mut [u8], address: u64, target: u64) -> bool;

    /// The rule for an address in the code that signal handlers return to, where that has no table.
    fn signal_frame_rule(elf: &Elf, address: u64) -> Option<Rule>;
    /// A table's rule for `address` in the function with that `extent`; or a better one, or none, if the code shows it wrong.
    fn checked_rule(elf: &Elf, rule: Rule, extent: &dyn Fn() -> Option<Range<u64>>, address: u64) -> Option<Rule>;
    /// Turns the rule of a Go function into that for when a signal handler has made up the call of it.
    fn injected_call_rule(rule: Rule) -> Option<Rule>;

    /// Whether control can reach the instruction that holds `address` from one that loads or realigns the stack pointer.
    /// `code` is a whole function, which begins at `start`.
    fn follows_stack_switch(code: &[u8], start: u64, address: u64) -> bool;
    /// By symbolic execution. `starts_function` keeps a path from running on into the next function after a call that
    /// never returns.
    fn rule_from_code(start: u64, code_at: CodeAt, starts_function: &dyn Fn(u64) -> bool) -> Option<Rule>;
}

/// Where a PLT stub leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StubTarget {
    /// The stub jumps through this entry of the global offset table.
    Slot(u64),
    /// The stub asks the loader to resolve the relocation with this index.
    Relocation(usize),
}

/// An instruction that loads an address or transfers control.
#[derive(Clone, Copy, Debug)]
pub struct Reference {
    /// The address of the instruction.
    pub at: u64,
    pub kind: ReferenceKind,
    /// 0 where it is not known.
    pub target: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReferenceKind {
    /// The address is loaded into a register.
    Address,
    /// It is loaded into the register of a call's first argument.
    FirstArgument,
    Call,
    Jump,
    Branch,
    /// A return, a trap or an indirect jump.
    End,
}

/// Applies a relocation that fills whole bytes with an address or a distance.
fn relocate_data(kind: object::RelocationKind, bits: u8, place: &mut [u8], address: u64, target: u64) -> bool {
    let value = match kind {
        object::RelocationKind::Absolute => target,
        object::RelocationKind::Relative | object::RelocationKind::PltRelative => target.wrapping_sub(address),
        _ => return false,
    };
    let (bytes, len) = (value.to_le_bytes(), usize::from(bits / 8));
    let pair = place.get_mut(..len).zip(bytes.get(..len)).filter(|_| bits.is_multiple_of(8));
    pair.map(|(place, bytes)| place.copy_from_slice(bytes)).is_some()
}
