//! What differs between processors.
//!
//! Code that reads files and copied stacks works for either [`Cpu`] on any machine. Code that deals with a live process
//! takes the constants of the processor that it was built for.

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("coresample supports Linux on x86-64 and aarch64 only");

pub mod aarch64;
mod registers;
pub mod x86_64;

#[cfg(target_arch = "aarch64")]
use aarch64 as own;
#[cfg(target_arch = "x86_64")]
use x86_64 as own;

pub use own::{ELF_MACHINE, LARGEST_PAGE, LOADER, RED_ZONE};
pub use registers::*;

/// Every kernel's page is a multiple of this, so such a piece of memory can be read whole or not at all.
pub const SMALLEST_PAGE: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cpu {
    X86_64,
    Aarch64,
}

/// The one that this code was built for.
impl Default for Cpu {
    fn default() -> Self {
        own::CPU
    }
}

impl Cpu {
    pub fn of_elf_machine(machine: u16) -> Option<Self> {
        match machine {
            x86_64::ELF_MACHINE => Some(Self::X86_64),
            aarch64::ELF_MACHINE => Some(Self::Aarch64),
            _ => None,
        }
    }

    /// The place in [`Registers`] of the register that unwind tables know by this number.
    pub fn slot(self, dwarf_number: u16) -> Option<u8> {
        match self {
            Self::X86_64 => x86_64::slot(dwarf_number),
            Self::Aarch64 => aarch64::slot(dwarf_number),
        }
    }

    /// The name of glibc's loader, wherever it is installed.
    pub fn loader(self) -> &'static [u8] {
        match self {
            Self::X86_64 => x86_64::LOADER,
            Self::Aarch64 => aarch64::LOADER,
        }
    }
}

/// A processor as one kernel has set it up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Processor {
    pub cpu: Cpu,
    /// The bits of a return address in which pointer authentication keeps its signature.
    pub signature_bits: u64,
}
