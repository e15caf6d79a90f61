//! The program's view of whether our signal is blocked. For the kernel it is not, so that samples keep coming.
//!
//! One of the program's own that arrives while it is blocked in this view is held here until a thread can take it.

use core::cell::UnsafeCell;
use core::ffi::c_int;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

use libc::siginfo_t;
use protocol::session::SIGNAL;

use crate::process;
use crate::sys::{self, bit};

/// The code of the signal with which we tell a thread to take a held one. The kernel assigns it no meaning.
pub const RELEASE_CODE: c_int = -42;
const OURS: u64 = bit(SIGNAL);

pub static HELD_FOR_PROCESS: Held =
    Held { state: AtomicU8::new(Held::EMPTY), info: UnsafeCell::new(MaybeUninit::uninit()) };

/// One thread's view. All zeros is a valid one.
pub struct View {
    blocked: AtomicBool,
    /// The signals that the program blocked along with ours. See [`Self::notice`].
    companions: AtomicU64,
    /// It is in `sigwait` for our signal.
    pub waiting: AtomicBool,
    pub held: Held,
    /// A child of `vfork` shares this memory with its sleeping parent, so its changes are kept apart, by its pid.
    child_pid: AtomicU32,
    blocked_in_child: AtomicBool,
}

/// Room for one signal: as with the kernel, a second one merges with it.
pub struct Held {
    state: AtomicU8,
    info: UnsafeCell<MaybeUninit<siginfo_t>>,
}

// SAFETY: `info` is touched only by whoever made the state `BUSY`.
unsafe impl Sync for Held {}

impl Held {
    const EMPTY: u8 = 0;
    const BUSY: u8 = 1;
    const FULL: u8 = 2;

    pub fn put(&self, info: &siginfo_t) {
        if self.state.compare_exchange(Self::EMPTY, Self::BUSY, AcqRel, Relaxed).is_ok() {
            // SAFETY: the state is ours.
            unsafe { (*self.info.get()).write(*info) };
            self.state.store(Self::FULL, SeqCst);
        }
    }

    pub fn take(&self) -> Option<siginfo_t> {
        self.state.compare_exchange(Self::FULL, Self::BUSY, AcqRel, Relaxed).ok()?;
        // SAFETY: the state is ours, and was full.
        let info = unsafe { (*self.info.get()).assume_init() };
        self.state.store(Self::EMPTY, Release);
        Some(info)
    }

    /// # Safety
    /// No other thread may be putting or taking one, as none is after `fork`.
    pub unsafe fn abandon(&self) {
        self.state.store(Self::EMPTY, Relaxed);
    }

    fn is_full(&self) -> bool {
        self.state.load(SeqCst) == Self::FULL
    }
}

fn vfork_child() -> Option<u32> {
    process::current().filter(|process| !process.is_this_one()).map(|_| sys::pid())
}

impl View {
    pub fn blocks(&self) -> bool {
        match self.child_pid.load(Relaxed) {
            pid if pid != 0 && vfork_child() == Some(pid) => self.blocked_in_child.load(Relaxed),
            _ => self.blocked.load(Acquire),
        }
    }

    pub fn set_blocks(&self, blocks: bool) {
        if blocks == self.blocks() {
            return;
        }
        if let Some(pid) = vfork_child() {
            self.blocked_in_child.store(blocks, Relaxed);
            return self.child_pid.store(pid, Relaxed);
        }
        self.child_pid.store(0, Relaxed);
        self.blocked.store(blocks, SeqCst);
        if !blocks {
            self.release_held();
        }
    }

    /// `siglongjmp`, `setcontext` and the return from a handler restore a mask behind our back. If that has unblocked
    /// all that was blocked along with our signal, it has unblocked ours too.
    pub fn notice(&self, real_mask: u64) {
        let companions = self.companions();
        if companions != 0 && real_mask & (companions | OURS) == 0 {
            self.set_blocks(false);
        }
    }

    pub fn companions(&self) -> u64 {
        self.companions.load(Relaxed)
    }

    pub fn set_companions(&self, companions: u64) {
        if companions != self.companions() && vfork_child().is_none() {
            self.companions.store(companions, Relaxed);
        }
    }

    /// Prepares the view of a thread that is about to be created.
    pub fn reset(&self) {
        self.blocked.store(false, Relaxed);
        self.companions.store(0, Relaxed);
        self.waiting.store(false, Relaxed);
        self.child_pid.store(0, Relaxed);
        self.held.take();
    }

    /// Moves our signal's bit from a real mask into the view, and returns the real mask to use.
    pub fn take_over(&self, mask: u64) -> u64 {
        self.blocked.fetch_or(mask & OURS != 0, Relaxed);
        mask & !OURS
    }

    /// The real mask that does what the view did.
    pub fn hand_back(&self, mask: u64) -> u64 {
        if self.blocks() { mask | OURS } else { mask }
    }

    /// Whether the thread would take a signal now.
    pub fn accepts(&self) -> bool {
        !self.blocked.load(SeqCst) || self.waiting.load(SeqCst)
    }

    /// Leaves a signal with this view's thread, which may be another, and wakes that only if the kernel would.
    pub fn post(&self, info: &siginfo_t, tid: u32, has_handler: bool) {
        if has_handler || self.blocked.load(SeqCst) || self.waiting.load(SeqCst) {
            self.held.put(info);
            if self.accepts() {
                send_release(tid);
            }
        }
    }

    pub fn has_held(&self) -> bool {
        self.held.is_full() || HELD_FOR_PROCESS.is_full()
    }

    pub fn take_held(&self) -> Option<siginfo_t> {
        self.held.take().or_else(|| HELD_FOR_PROCESS.take())
    }

    pub fn release_held(&self) {
        if self.has_held() {
            send_release(sys::tid());
        }
    }
}

pub fn send_release(tid: u32) {
    sys::send_to_thread(tid, &sys::as_if_sent(SIGNAL, RELEASE_CODE));
}
