//! The program's view of whether our signal is blocked. For the kernel it never is, so that samples keep coming.
//!
//! One of the program's own that arrives while it is blocked in this view is held here until a thread can take it.

use core::cell::{Cell, UnsafeCell};
use core::ffi::c_int;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU8};

use libc::{SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK, siginfo_t, sigset_t};
use walk::session::SIGNAL;

use super::{bit, first_word, pending, set_first_word};
use crate::thread::Thread;
use crate::{libc_next, process, sys};

/// The code of the signal with which we tell a thread to take a held one. The kernel assigns it no meaning.
pub const RELEASE_CODE: c_int = -42;
const OURS: u64 = bit(SIGNAL);
/// The last two are libc's own.
const NEVER_BLOCKED: u64 = bit(libc::SIGKILL) | bit(libc::SIGSTOP) | bit(32) | bit(33);

static HELD_FOR_PROCESS: Held =
    Held { state: AtomicU8::new(Held::EMPTY), info: UnsafeCell::new(MaybeUninit::uninit()) };

/// One thread's view. All zeros is a valid one.
pub struct View {
    blocked: AtomicBool,
    /// The signals that the program blocked along with ours. See [`Self::notice`].
    companions: Cell<u64>,
    /// It is in `sigwait` for our signal.
    pub waiting: AtomicBool,
    held: Held,
    /// A child of `vfork` shares this memory with its sleeping parent, so its changes are kept apart, by its pid.
    in_child: Cell<(u32, bool)>,
}

/// Room for one signal: as with the kernel, a second one merges with it.
struct Held {
    state: AtomicU8,
    info: UnsafeCell<MaybeUninit<siginfo_t>>,
}

// SAFETY: `info` is touched only by whoever made the state `BUSY`.
unsafe impl Sync for Held {}

impl Held {
    const EMPTY: u8 = 0;
    const BUSY: u8 = 1;
    const FULL: u8 = 2;

    fn put(&self, info: &siginfo_t) {
        if self.state.compare_exchange(Self::EMPTY, Self::BUSY, AcqRel, Relaxed).is_ok() {
            // SAFETY: the state is ours.
            unsafe { (*self.info.get()).write(*info) };
            self.state.store(Self::FULL, SeqCst);
        }
    }

    fn take(&self) -> Option<siginfo_t> {
        self.state.compare_exchange(Self::FULL, Self::BUSY, AcqRel, Relaxed).ok()?;
        // SAFETY: the state is ours, and was full.
        let info = unsafe { (*self.info.get()).assume_init() };
        self.state.store(Self::EMPTY, Release);
        Some(info)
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
        match self.in_child.get() {
            (pid, blocked) if pid != 0 && vfork_child() == Some(pid) => blocked,
            _ => self.blocked.load(Acquire),
        }
    }

    pub fn set_blocks(&self, blocks: bool) {
        if blocks == self.blocks() {
            return;
        }
        if let Some(pid) = vfork_child() {
            return self.in_child.set((pid, blocks));
        }
        self.in_child.set((0, false));
        self.blocked.store(blocks, SeqCst);
        if !blocks {
            self.release_held();
        }
    }

    /// `siglongjmp`, `setcontext` and the return from a handler restore a mask behind our back. If that has unblocked
    /// all that was blocked along with our signal, it has unblocked ours too.
    pub fn notice(&self, real_mask: u64) {
        let companions = self.companions.get();
        if companions != 0 && real_mask & (companions | OURS) == 0 {
            self.set_blocks(false);
        }
    }

    fn set_companions(&self, companions: u64) {
        if companions != self.companions.get() && vfork_child().is_none() {
            self.companions.set(companions);
        }
    }

    /// Prepares the view of a thread that is about to be created.
    pub fn reset(&self) {
        self.blocked.store(false, Relaxed);
        self.companions.set(0);
        self.waiting.store(false, Relaxed);
        self.in_child.set((0, false));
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

    pub fn hold(&self, info: &siginfo_t) {
        if info.si_code == libc::SI_TKILL {
            return self.held.put(info);
        }
        HELD_FOR_PROCESS.put(info);
        let accepts = |thread: &&Thread| !thread.view.blocked.load(SeqCst) || thread.view.waiting.load(SeqCst);
        if let Some(thread) = Thread::all().find(accepts) {
            send_release(thread.tid.load(Relaxed));
        }
    }

    /// Leaves a signal with this view's thread, which may be another, and wakes that only if the kernel would.
    pub fn post(&self, info: &siginfo_t, tid: u32, has_handler: bool) {
        if has_handler || self.blocked.load(SeqCst) || self.waiting.load(SeqCst) {
            self.held.put(info);
            if !self.blocked.load(SeqCst) || self.waiting.load(SeqCst) {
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

fn send_release(tid: u32) {
    sys::send_to_thread(tid, &sys::as_if_sent(SIGNAL, RELEASE_CODE));
}

/// Ignoring a signal discards a pending one.
pub fn discard_held() {
    HELD_FOR_PROCESS.take();
    Thread::all().for_each(|thread| _ = thread.view.held.take());
}

/// A child starts with no signal pending.
pub fn after_fork() {
    HELD_FOR_PROCESS.state.store(Held::EMPTY, Relaxed);
    discard_held();
}

/// Blocks or unblocks one signal, and tells whether it was blocked.
pub fn change_one(how: c_int, signal: c_int) -> Option<bool> {
    // SAFETY: all zeros is an empty set, and the calls touch only these two.
    unsafe {
        let [mut set, mut old]: [sigset_t; 2] = core::mem::zeroed();
        (libc::sigaddset(&mut set, signal) == 0 && sigprocmask(how, &set, &mut old) == 0).then_some(())?;
        Some(libc::sigismember(&old, signal) == 1)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_sigmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
    let Some(Thread { view, .. }) = Thread::current() else {
        // SAFETY: the program's own arguments.
        return unsafe { libc_next::pthread_sigmask(how, new, old) };
    };
    // SAFETY: the program's set is null or valid. All zeros is an empty set.
    let (mut real, mut real_old): (_, sigset_t) = unsafe { (new.as_ref().copied(), core::mem::zeroed()) };
    let asked = real.as_ref().map(first_word);
    let asks_block = how != SIG_UNBLOCK && asked.is_some_and(|asked| asked & OURS != 0);
    // A handler's mask may have blocked it for real, until the handler returns. The view must not outlast that.
    let before = (asks_block || view.blocks()).then(|| sys::change_mask(SIG_BLOCK, 0));
    before.iter().for_each(|&before| view.notice(before));
    let blocks_in_view = asks_block && before.is_some_and(|before| before & OURS == 0);
    if let Some(set) = real.as_mut().filter(|_| blocks_in_view) {
        set_first_word(set, first_word(set) & !OURS);
    }
    // A handler that the change lets in may change the mask itself, so the old view is read first.
    let was_blocked = view.blocks();
    let companions = view.companions.get();
    match (how, asked) {
        (SIG_UNBLOCK, Some(asked)) if was_blocked => view.set_companions(companions & !asked),
        (SIG_SETMASK, Some(asked)) if was_blocked => view.set_companions(companions & asked),
        _ => {}
    }
    let real = real.as_ref().map_or(core::ptr::null(), core::ptr::from_ref);
    // SAFETY: our own copies.
    let error = unsafe { libc_next::pthread_sigmask(how, real, &mut real_old) };
    if error != 0 {
        return error;
    }
    let real_old = first_word(&real_old);
    // SAFETY: the program's set is null or valid.
    if let Some(old) = unsafe { old.as_mut() } {
        set_first_word(old, if was_blocked { real_old | OURS } else { real_old });
    }
    match (how, asked) {
        (_, Some(asked)) if blocks_in_view && !was_blocked => {
            view.set_companions(asked & !real_old & !OURS & !NEVER_BLOCKED);
            view.set_blocks(true);
        }
        (SIG_UNBLOCK, Some(asked)) if asked & OURS != 0 => view.set_blocks(false),
        (SIG_SETMASK, Some(_)) if !asks_block => view.set_blocks(false),
        _ => {}
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigprocmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: the program's own arguments.
    match unsafe { pthread_sigmask(how, new, old) } {
        0 => 0,
        error => {
            sys::set_errno(error);
            -1
        }
    }
}

/// The BSD calls, which `dash` uses. Their masks hold the first 32 signals.
fn change_low_signals(how: c_int, mask: c_int) -> c_int {
    // SAFETY: all zeros is an empty set, and the call touches only these two.
    unsafe {
        let [mut set, mut old]: [sigset_t; 2] = core::mem::zeroed();
        set_first_word(&mut set, (mask as u32).into());
        if sigprocmask(how, &set, &mut old) == 0 { first_word(&old) as c_int } else { -1 }
    }
}

#[unsafe(no_mangle)]
extern "C" fn sigsetmask(mask: c_int) -> c_int {
    change_low_signals(SIG_SETMASK, mask)
}

#[unsafe(no_mangle)]
extern "C" fn sigblock(mask: c_int) -> c_int {
    change_low_signals(SIG_BLOCK, mask)
}

#[unsafe(no_mangle)]
extern "C" fn siggetmask() -> c_int {
    change_low_signals(SIG_BLOCK, 0)
}

#[unsafe(no_mangle)]
extern "C" fn sighold(signal: c_int) -> c_int {
    change_one(SIG_BLOCK, signal).map_or(-1, |_| 0)
}

#[unsafe(no_mangle)]
extern "C" fn sigrelse(signal: c_int) -> c_int {
    change_one(SIG_UNBLOCK, signal).map_or(-1, |_| 0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigpending(set: *mut sigset_t) -> c_int {
    // SAFETY: the program's own argument.
    let result = unsafe { libc_next::sigpending(set) };
    if let Some(thread) = Thread::current().filter(|_| result == 0) {
        // SAFETY: the call has just filled it in.
        let set = unsafe { &mut *set };
        let is_pending = thread.view.has_held() || (first_word(set) & OURS != 0 && pending::sift(&thread.view));
        set_first_word(set, first_word(set) & !OURS | if is_pending { OURS } else { 0 });
    }
    result
}
