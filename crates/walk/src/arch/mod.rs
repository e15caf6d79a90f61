//! What differs between processors.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("coresample supports Linux on x86-64 only");

mod x86_64;

pub use x86_64::*;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// General registers by their DWARF numbers. Any may be unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Registers {
    values: [u64; REGISTER_COUNT],
    known: u64,
}

impl Registers {
    pub fn all(values: [u64; REGISTER_COUNT]) -> Self {
        Self { values, known: (1 << REGISTER_COUNT) - 1 }
    }

    pub fn get(&self, register: u8) -> Option<u64> {
        self.values.get(usize::from(register)).copied().filter(|_| self.known >> register & 1 == 1)
    }

    pub fn set(&mut self, register: u8, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(register)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << register) | u64::from(value.is_some()) << register;
        }
    }

    /// Forgets the registers that a callee need not preserve.
    pub fn forget_scratch(&mut self) {
        self.known &= CALLEE_SAVED.iter().fold(0, |mask, register| mask | 1 << register);
    }

    pub fn pc(&self) -> u64 {
        self.values[usize::from(PC)]
    }

    pub fn sp(&self) -> u64 {
        self.values[usize::from(SP)]
    }
}
