//! Reading the program's memory through pointers that may be bad.
//!
//! A fault lands in our `SIGSEGV` or `SIGBUS` handler, which makes the read fail. That costs nothing while pointers are
//! good, and unlike `process_vm_readv` no container denies it.

use walk::Memory;

use crate::sys::{self, bit};
use crate::{actions, arch};

/// Proof that faults are being caught on this thread.
pub struct Guarded(());

impl Guarded {
    /// Whether the guard would let in a `SIGSEGV` or `SIGBUS` that was sent to a program which blocks it.
    pub fn would_release_signal(mask: u64) -> bool {
        let blocked = mask & (bit(libc::SIGSEGV) | bit(libc::SIGBUS));
        blocked != 0 && sys::waiting_signals() & blocked != 0
    }

    /// `mask` is the thread's real signal mask, which the caller must restore, as returning from a handler does.
    pub fn new(mask: u64) -> Self {
        // A fault while its signal is blocked would kill the program.
        let faults = bit(libc::SIGSEGV) | bit(libc::SIGBUS);
        if mask & faults != 0 {
            sys::change_mask(libc::SIG_UNBLOCK, faults);
        }
        actions::reclaim_fault_handler();
        Self(())
    }

    /// An address that is not aligned to the length may count as a difference.
    pub fn holds(&self, address: u64, bytes: &[u8; arch::COMPARED_BYTES]) -> bool {
        // SAFETY: it writes nothing, and a fault is caught.
        unsafe { arch::guarded_compare(bytes, address) }
    }
}

impl Memory for Guarded {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        // SAFETY: it writes only within the buffer, and a fault on the other side is caught.
        (unsafe { arch::guarded_copy(buffer.as_mut_ptr(), address, buffer.len()) } != 0).then_some(())
    }

    #[inline(always)]
    fn word(&self, address: u64) -> Option<u64> {
        // The first page is never mapped, and null pointers are too common to pay a fault for.
        if address < protocol::arch::SMALLEST_PAGE {
            return None;
        }
        // SAFETY: a fault is caught.
        unsafe { arch::guarded_load(address) }
    }
}
