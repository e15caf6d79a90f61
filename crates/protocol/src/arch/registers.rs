//! The registers of a frame. They are numbered by their role, so the unwinder is the same for every processor.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

/// The slots below these are for the registers that a call may change. A processor need not fill them all.
pub const CALLEE_SAVED: [u8; 11] = [19, 20, 21, 22, 23, 24, 25, 26, 27, 28, FRAME_POINTER];
pub const FRAME_POINTER: u8 = 29;
/// Where a call leaves its return address, on a processor that does not push it.
pub const LINK: u8 = 30;
pub const SP: u8 = 31;
pub const PC: u8 = 32;
/// The length of a scalable vector in words. The size of a frame that holds such vectors depends on it.
pub const VECTOR_WORDS: u8 = 33;
pub const REGISTER_COUNT: usize = 34;

/// Any may be unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Registers {
    values: [u64; REGISTER_COUNT],
    known: u64,
}

impl Default for Registers {
    fn default() -> Self {
        Self::new_zeroed()
    }
}

impl FromIterator<(u8, u64)> for Registers {
    #[inline(always)]
    fn from_iter<T: IntoIterator<Item = (u8, u64)>>(values: T) -> Self {
        let mut registers = Self::default();
        values.into_iter().for_each(|(register, value)| registers.set(register, Some(value)));
        registers
    }
}

impl Registers {
    #[inline]
    pub fn get(&self, register: u8) -> Option<u64> {
        self.values.get(usize::from(register)).copied().filter(|_| self.known >> register & 1 == 1)
    }

    #[inline]
    pub fn set(&mut self, register: u8, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(register)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << register) | u64::from(value.is_some()) << register;
        }
    }

    /// Forgets the registers that a callee need not preserve.
    #[inline]
    pub fn forget_scratch(&mut self) {
        self.known &= CALLEE_SAVED.iter().fold(1 << VECTOR_WORDS, |mask, register| mask | 1 << register);
    }

    pub fn pc(&self) -> u64 {
        self.values[usize::from(PC)]
    }

    pub fn sp(&self) -> u64 {
        self.values[usize::from(SP)]
    }
}
