//! Each thread's state, and the list of them all.
//!
//! States are mapped once and then reused, never unmapped, so any thread may walk their list at any time.

mod saved_stack;
mod scratch;
mod view;

use core::ffi::c_void;
use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};

use protocol::record::{ThreadPlace, kind};
use zerocopy::IntoBytes;

pub use saved_stack::SavedStack;
pub use scratch::Scratch;
pub use view::{HELD_FOR_PROCESS, RELEASE_CODE, View, send_release};

use crate::channel::Channel;
use crate::sampler::Sampler;
use crate::sampler::weights::{CpuTime, Weights};
use crate::sys::{self, CpuClock};
use crate::timer::{self, Timer};
use crate::try_lock::TryLock;
use crate::{arch, process};

/// The program's own handlers may run here too, so it is far larger than ours need.
pub const SIGNAL_STACK_BYTES: usize = 256 << 10;

static FIRST: AtomicPtr<Thread> = AtomicPtr::new(ptr::null_mut());
static UNUSED: AtomicU32 = AtomicU32::new(0);

unsafe extern "C" {
    static __libc_stack_end: u64;
}

/// All zeros is a valid state.
#[repr(C)]
pub struct Thread {
    next: AtomicPtr<Thread>,
    in_use: AtomicBool,
    pub tid: AtomicU32,
    /// Its `pthread_t`, once the thread itself has taken this state.
    id: AtomicU64,
    stack_top: AtomicU64,
    /// It is within [`Self::unsampled`].
    is_suspended: AtomicBool,
    /// The program's start routine and its argument, until the thread has started.
    pub start: [AtomicUsize; 2],
    /// How often thread discovery has found it without a timer.
    pub looks: AtomicU32,
    pub view: View,
    /// The signal stack that the program believes it has while ours serves.
    pub replaced_stack: SavedStack,
    pub scratch: Scratch,
    pub timer: Timer,
    pub weights: TryLock<Weights>,
    pub sampler: TryLock<Sampler>,
}

impl Thread {
    pub fn current() -> Option<&'static Self> {
        process::current()?;
        // SAFETY: the slot is this thread's, and holds null or a state that is never unmapped.
        unsafe { (*arch::thread_slot()).cast::<Self>().as_ref() }
    }

    /// The threads that are running.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        Self::pool().filter(|thread| thread.in_use.load(Acquire) && thread.tid.load(Relaxed) != 0)
    }

    pub fn with_id(id: libc::pthread_t) -> Option<&'static Self> {
        Self::all().find(|thread| thread.id.load(Acquire) == id)
    }

    pub fn signal_stack(&self) -> libc::stack_t {
        let start = ptr::from_ref(self) as usize - SIGNAL_STACK_BYTES;
        libc::stack_t { ss_sp: start as *mut c_void, ss_flags: 0, ss_size: SIGNAL_STACK_BYTES }
    }

    /// Runs `work` on our signal stack, since the program's may have little room. `installed` is the signal stack that
    /// the kernel has. True if ours has taken its place, which the caller must undo, as returning from a handler does.
    ///
    /// # Safety
    /// This must be the calling thread's state, and every signal but faults be blocked.
    pub unsafe fn call_on_own_stack(&self, installed: &libc::stack_t, work: &mut impl FnMut()) -> bool {
        let (own, mut is_swapped) = (self.signal_stack(), false);
        let sp = &raw const is_swapped as usize;
        let is_on = |stack: &libc::stack_t| sp.wrapping_sub(stack.ss_sp as usize) < stack.ss_size;
        if is_on(&own) {
            work();
            return false;
        }
        let mut switched = || {
            // A guarded read's fault would land at the top of the installed stack, over the frames that we came from.
            // SAFETY: the stack is this thread's own.
            is_swapped = is_on(installed) && unsafe { sys::swap_signal_stack(Some(&own)) }.is_ok();
            if is_swapped || !is_on(installed) {
                work();
            }
        };
        // SAFETY: the caller vouches that nothing else runs on that stack.
        unsafe { arch::call_on_stack(own.ss_sp as usize + own.ss_size, &mut switched) };
        is_swapped
    }

    fn pool() -> impl Iterator<Item = &'static Self> {
        // SAFETY: the list holds only states that are never unmapped.
        let follow = |link: &AtomicPtr<Self>| unsafe { link.load(Acquire).as_ref() };
        core::iter::successors(follow(&FIRST), move |thread| follow(&thread.next))
    }

    pub fn claim() -> Option<&'static Self> {
        if UNUSED.load(Relaxed) > 0
            && let Some(thread) = Self::pool().find(|t| !t.in_use.load(Relaxed) && !t.in_use.swap(true, AcqRel))
        {
            UNUSED.fetch_sub(1, Relaxed);
            return Some(thread);
        }
        let below = sys::page_bytes() + SIGNAL_STACK_BYTES;
        let block = sys::map_private(below + size_of::<Self>())?.as_ptr();
        // SAFETY: the block is new and zeroed. It holds a guard page, the signal stack, and then the state.
        let thread = unsafe {
            sys::protect(block as usize, sys::page_bytes(), libc::PROT_NONE);
            &*block.add(below).cast::<Self>()
        };
        thread.in_use.store(true, Relaxed);
        let link = |first| {
            thread.next.store(first, Relaxed);
            Some(ptr::from_ref(thread).cast_mut())
        };
        FIRST.fetch_update(AcqRel, Acquire, link).ok().map(|_| thread)
    }

    /// Gives the state to a later thread. Its timer must have been stopped.
    ///
    /// # Safety
    /// No thread may be taking a sample with it, or use its signal stack from now on.
    pub unsafe fn release(&self) {
        // SAFETY: only a thread that `fork` has left behind can be holding them.
        unsafe {
            self.weights.force_open();
            self.sampler.force_open();
        }
        self.timer.reset();
        self.is_suspended.store(false, Relaxed);
        self.tid.store(0, Relaxed);
        self.id.store(0, Relaxed);
        UNUSED.fetch_add(1, Relaxed);
        self.in_use.store(false, Release);
    }

    /// Makes this the state of the calling thread, and starts sampling it.
    pub fn adopt(&'static self, stack_top: u64) {
        // SAFETY: the slot is this thread's.
        unsafe { *arch::thread_slot() = ptr::from_ref(self).cast() };
        self.id.store(sys::pthread(), Release);
        self.stack_top.store(stack_top, Relaxed);
        self.start_sampling();
    }

    /// Leaves the calling thread without a state.
    pub fn disown_caller() {
        // SAFETY: the slot is this thread's.
        unsafe { *arch::thread_slot() = ptr::null() };
    }

    pub fn is_callers(&self) -> bool {
        self.id.load(Acquire) == sys::pthread()
    }

    /// Runs `call` while neither clock signals the calling thread. One that has already done so may still be pending.
    pub fn unsampled<T>(&self, call: impl FnOnce() -> T) -> T {
        if self.is_suspended.swap(true, Relaxed) {
            return call();
        }
        self.stop_sampling();
        // The perf event is the recorder's to close.
        process::channel().filter(|_| !timer::uses_fallback()).into_iter().for_each(Channel::await_recorder);
        let result = call();
        self.is_suspended.store(false, Relaxed);
        sys::keeping_errno(|| self.start_sampling());
        result
    }

    /// For the calling thread's own state.
    pub fn start_sampling(&self) {
        let (tid, stack_top) = (sys::tid(), self.stack_top.load(Relaxed));
        self.tid.store(tid, Release);
        let Some(channel) = process::channel().filter(|_| !self.is_suspended.load(Relaxed)) else { return };
        self.sampler.try_with(|sampler| sampler.reset(tid, stack_top));
        self.weights.try_with(|weights| {
            let (period_ns, tick_ns) = (channel.header.period_ns.load(Relaxed), channel.header.tick_ns.load(Relaxed));
            let (ticked, exact_ns) = (ticked_time().unwrap_or_default(), exact_time_ns().unwrap_or(0));
            *weights = Weights::new(period_ns, tick_ns, ticked, exact_ns, walk::hash::mix(sys::now_ns(), tid.into()));
        });
        channel.slot.declines_perf.fetch_or(timer::uses_fallback().into(), Relaxed);
        let place = ThreadPlace { tid: tid.into(), pthread: sys::pthread(), stack_top };
        channel.send(kind::THREAD_PLACE, &[place.as_bytes()]);
        channel.send(kind::THREAD_START, &[tid.as_bytes()]);
        self.timer.start(channel.header, tid);
    }

    pub fn stop_sampling(&self) {
        self.timer.stop();
        if let Some(channel) = process::channel() {
            channel.send(kind::THREAD_END, &[self.tid.load(Relaxed).as_bytes()]);
        }
    }
}

/// The calling thread's time as the kernel's ticks have counted it.
pub fn ticked_time() -> Option<CpuTime> {
    // A tick between the two reads would look like kernel time if the order were the other way round.
    let total_ns = sys::clock_ns(CpuClock::Ticked.of_thread(0))?;
    let user_ns = sys::clock_ns(CpuClock::TickedUser.of_thread(0))?;
    Some(CpuTime { user_ns, kernel_ns: total_ns.saturating_sub(user_ns) })
}

pub fn exact_time_ns() -> Option<u64> {
    sys::clock_ns(CpuClock::Exact.of_thread(0))
}

pub fn first_stack_top() -> u64 {
    // SAFETY: the loader sets it before any library's code runs.
    unsafe { __libc_stack_end + 8 }
}

/// Releases every state but the survivor's, and forgets all timers.
///
/// # Safety
/// The caller must be a forked child's only thread, and use no state but the survivor.
pub unsafe fn after_fork(survivor: Option<&Thread>) {
    for thread in Thread::pool().filter(|thread| thread.in_use.load(Relaxed)) {
        thread.timer.forget();
        if !survivor.is_some_and(|survivor| ptr::eq(thread, survivor)) {
            // SAFETY: its thread does not exist here.
            unsafe { thread.release() };
        }
    }
}
