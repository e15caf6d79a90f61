//! Signals as the kernel has them, past the view that the program gets.

use core::ffi::c_int;
use core::ptr;

use libc::{siginfo_t, sigset_t, stack_t};

use super::errno::keeping_errno;
use super::raw::{address, filled};
use super::tasks::{pid, tid};
use crate::arch::syscall;

/// A signal's place in a mask.
pub const fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

/// The kernel looks only at the first word of a set.
pub fn first_word(set: &sigset_t) -> u64 {
    // SAFETY: a set is an array of words.
    unsafe { *core::ptr::from_ref(set).cast() }
}

pub fn set_first_word(set: &mut sigset_t, word: u64) {
    // SAFETY: a set is an array of words.
    unsafe { *core::ptr::from_mut(set).cast() = word };
}

/// Changes this thread's real signal mask, and returns the old one.
pub fn change_mask(how: c_int, mask: u64) -> u64 {
    // SAFETY: the kernel reads one mask and writes one.
    unsafe { filled(|old| syscall(libc::SYS_rt_sigprocmask, [how as usize, address(&mask), old, 8])) }.unwrap_or(0)
}

/// Runs `work` with these signals really blocked, and then unblocks those of them that were not blocked before.
pub fn with_blocked<T>(signals: u64, work: impl FnOnce() -> T) -> T {
    let newly_blocked = signals & !change_mask(libc::SIG_BLOCK, signals);
    let result = work();
    if newly_blocked != 0 {
        // The handlers that this lets in need not keep `errno`.
        keeping_errno(|| change_mask(libc::SIG_UNBLOCK, newly_blocked));
    }
    result
}

/// The kernel's `sigaction`, which is not libc's.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct KernelAction {
    pub handler: usize,
    pub flags: u64,
    pub restorer: usize,
    pub mask: u64,
}

pub fn kernel_action(signal: c_int) -> Option<KernelAction> {
    // SAFETY: the kernel writes one action.
    unsafe { filled(|old| syscall(libc::SYS_rt_sigaction, [signal as usize, 0, old, 8])) }
}

/// Unlike libc's function, it takes libc's own signals too.
///
/// # Safety
/// The handler and the restorer must be fit for that, and stay loaded.
pub unsafe fn set_kernel_action(signal: c_int, action: &KernelAction) {
    // SAFETY: the kernel reads one action.
    unsafe { syscall(libc::SYS_rt_sigaction, [signal as usize, address(action), 0, 8]) };
}

/// The address of the handler that the kernel really has for a signal.
pub fn real_handler(signal: c_int) -> Option<usize> {
    kernel_action(signal).map(|action| action.handler)
}

pub fn send_to_thread(tid: u32, info: &siginfo_t) {
    let arguments = [pid() as usize, tid as usize, info.si_signo as usize, address(info)];
    // SAFETY: the kernel reads one `siginfo_t`.
    unsafe { syscall(libc::SYS_rt_tgsigqueueinfo, arguments) };
}

pub fn send_to_process(info: &siginfo_t) {
    // SAFETY: the kernel reads one `siginfo_t`. It lets only a thread that names itself send any code.
    unsafe { syscall(libc::SYS_rt_sigqueueinfo, [tid() as usize, info.si_signo as usize, address(info)]) };
}

/// Takes a pending signal of those in `mask`, without waiting.
pub fn take_pending(mask: u64) -> Option<siginfo_t> {
    let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the kernel reads the mask and the timeout, and writes one `siginfo_t`.
    unsafe { filled(|info| syscall(libc::SYS_rt_sigtimedwait, [address(&mask), info, address(&at_once), 8])) }
}

/// What the kernel would tell the receiver of a signal from this process.
pub fn as_if_sent(signal: c_int, code: c_int) -> siginfo_t {
    let mut words = [0; size_of::<siginfo_t>() / 4];
    // SAFETY: `getuid` takes no arguments, and any bytes are a valid `siginfo_t`.
    unsafe {
        words[..6].copy_from_slice(&[signal as u32, 0, code as u32, 0, pid(), syscall(libc::SYS_getuid, []) as u32]);
        core::mem::transmute(words)
    }
}

/// Returns the old signal stack, or the error number.
///
/// # Safety
/// A new stack must stay mapped, and be used for nothing else, until it is replaced.
pub unsafe fn swap_signal_stack(new: Option<&stack_t>) -> Result<stack_t, c_int> {
    let mut old = stack_t { ss_sp: ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: the kernel reads one `stack_t` and writes one; the caller vouches for the memory.
    match unsafe { syscall(libc::SYS_sigaltstack, [new.map_or(0, address), &raw mut old as usize]) } {
        0 => Ok(old),
        error => Err(-error as c_int),
    }
}

/// The signals that are blocked for real, and waiting.
pub fn waiting_signals() -> u64 {
    // SAFETY: the kernel writes one mask.
    unsafe { filled(|set| syscall(libc::SYS_rt_sigpending, [set, 8])) }.unwrap_or(0)
}
