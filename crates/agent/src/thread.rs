//! Each thread's state, from its start to its end.
//!
//! States are mapped once and then reused, never unmapped, so any thread may walk their list at any time.

use core::cell::{Cell, UnsafeCell};
use core::ffi::{c_int, c_void};
use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};

use walk::arch::PAGE;
use walk::record::kind;
use walk::session::SIGNAL;
use zerocopy::IntoBytes;

use crate::libc_next::{self, ThreadFunction};
use crate::sampler::{self, Sampler};
use crate::signals::{self, View};
use crate::{arch, exec, late, process, sys};

/// The program's own handlers may run here too, so it is far larger than ours need.
const SIGNAL_STACK_BYTES: usize = 256 << 10;
/// Room for libc's frames above a thread's function.
const START_FRAMES_BYTES: u64 = 512;
const NO_KEY: u32 = u32::MAX;

static FIRST: AtomicPtr<Thread> = AtomicPtr::new(ptr::null_mut());
static UNUSED: AtomicU32 = AtomicU32::new(0);
/// Its destructor tells us that a thread is ending, however it ends.
static KEY: AtomicU32 = AtomicU32::new(NO_KEY);

unsafe extern "C" {
    static __libc_stack_end: u64;
}

/// All zeros is a valid state. Fields that are not atomic belong to the thread itself.
#[repr(C)]
pub struct Thread {
    next: AtomicPtr<Thread>,
    in_use: AtomicBool,
    pub tid: AtomicU32,
    id: AtomicU64,
    /// It has left our signal to the program.
    is_retired: Cell<bool>,
    start: Cell<Start>,
    pub view: View,
    pub replaced_stack: signals::Replaced,
    pub scratch: exec::Scratch,
    pub invitation: late::Invitation,
    /// Used only while our signal is really blocked, so never twice at once.
    pub sampler: UnsafeCell<Sampler>,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Start {
    function: usize,
    argument: usize,
}

impl Thread {
    pub fn current() -> Option<&'static Self> {
        process::current()?;
        // SAFETY: the slot is this thread's, and holds null or a state that is never unmapped.
        unsafe { (*arch::thread_slot()).as_ref() }
    }

    /// The threads that are running.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        Self::pool().filter(|thread| thread.in_use.load(Acquire) && thread.tid.load(Relaxed) != 0)
    }

    pub fn with_id(id: libc::pthread_t) -> Option<&'static Self> {
        Self::all().find(|thread| thread.id.load(Acquire) == id)
    }

    /// Stops both clocks of the calling thread, and tells whether they ran. Our signal must be really blocked.
    pub fn retire(&self) -> bool {
        let was_sampled = !self.is_retired.replace(true);
        if was_sampled {
            self.stop_sampling();
            // The perf event is the recorder's to close.
            process::channel().iter().for_each(|channel| channel.await_recorder());
        }
        was_sampled
    }

    /// Runs `call` while the calling thread is retired. Our signal must be really blocked before and after it.
    pub fn unsampled<T>(&self, call: impl FnOnce() -> T) -> T {
        let was_sampled = self.retire();
        let result = call();
        if was_sampled {
            let errno = sys::errno();
            self.is_retired.set(false);
            // SAFETY: our signal is blocked.
            self.start_sampling(unsafe { &*self.sampler.get() }.stack_top());
            sys::set_errno(errno);
        }
        result
    }

    pub fn signal_stack(&self) -> libc::stack_t {
        let start = ptr::from_ref(self) as usize - SIGNAL_STACK_BYTES;
        libc::stack_t { ss_sp: start as *mut c_void, ss_flags: 0, ss_size: SIGNAL_STACK_BYTES }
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
        let below = PAGE as usize + SIGNAL_STACK_BYTES;
        let block = sys::map_private(below + size_of::<Self>())?.as_ptr();
        // SAFETY: the block is new and zeroed. It holds a guard page, the signal stack, and then the state.
        let thread = unsafe {
            sys::forbid(block as usize, PAGE as usize);
            &*block.add(below).cast::<Self>()
        };
        thread.in_use.store(true, Relaxed);
        let link = |first| {
            thread.next.store(first, Relaxed);
            Some(ptr::from_ref(thread).cast_mut())
        };
        FIRST.fetch_update(AcqRel, Acquire, link).ok().map(|_| thread)
    }

    pub fn release(&self) {
        self.tid.store(0, Relaxed);
        self.id.store(0, Relaxed);
        UNUSED.fetch_add(1, Relaxed);
        self.in_use.store(false, Release);
    }

    /// Makes this the state of the calling thread, and starts sampling it.
    fn enter(&'static self, stack_top: u64) {
        let mask = sys::change_mask(libc::SIG_SETMASK, !0);
        // SAFETY: the slot is this thread's, and the key's value is only handed back to `end`.
        unsafe {
            *arch::thread_slot() = self;
            self.id.store(sys::pthread(), Release);
            if KEY.load(Relaxed) != NO_KEY {
                libc::pthread_setspecific(KEY.load(Relaxed), ptr::from_ref(self).cast());
            }
        }
        self.is_retired.set(false);
        signals::lend_stack(self);
        let mask = self.view.take_over(mask);
        self.start_sampling(stack_top);
        sys::change_mask(libc::SIG_SETMASK, mask);
    }

    /// Like [`Self::enter`] for a late agent, which leaves masks and signal stacks alone. Our signal must be blocked.
    pub fn adopt(&'static self, stack_top: u64) {
        // SAFETY: the slot is this thread's.
        unsafe { *arch::thread_slot() = self };
        self.id.store(sys::pthread(), Release);
        self.start_sampling(stack_top);
    }

    pub fn is_callers(&self) -> bool {
        self.id.load(Acquire) == sys::pthread()
    }

    /// Undoes [`Self::adopt`] from another thread. This one must have ended, or be kept out of the handler.
    pub fn disown(&self) {
        if self.id.load(Acquire) != 0 {
            // SAFETY: the caller vouches that nothing else uses it.
            unsafe { &mut *self.sampler.get() }.stop();
        }
        if let Some(channel) = process::channel() {
            channel.send(kind::THREAD_END, &[self.tid.load(Relaxed).as_bytes()]);
        }
        self.release();
    }

    /// Our signal must be blocked.
    fn start_sampling(&self, stack_top: u64) {
        let tid = sys::tid();
        self.tid.store(tid, Release);
        if self.is_retired.get() {
            return;
        }
        // SAFETY: our signal is blocked.
        unsafe { &mut *self.sampler.get() }.start(process::channel(), tid, stack_top);
        if let Some(channel) = process::channel() {
            channel.send(kind::THREAD_START, &[tid.as_bytes()]);
        }
    }

    /// Our signal must be blocked.
    fn stop_sampling(&self) {
        // SAFETY: our signal is blocked.
        unsafe { &mut *self.sampler.get() }.stop();
        if let Some(channel) = process::channel() {
            channel.send(kind::THREAD_END, &[self.tid.load(Relaxed).as_bytes()]);
        }
    }
}

pub fn prepare() {
    let mut key = 0;
    // SAFETY: it writes one key, and the destructor lives as long as the process.
    if unsafe { libc::pthread_key_create(&mut key, Some(end)) } == 0 {
        KEY.store(key, Relaxed);
    }
}

/// Starts sampling the thread that loads us.
pub fn adopt_first() {
    if let Some(thread) = Thread::claim() {
        thread.enter(first_stack_top());
        sampler::describe_modules();
    }
}

pub fn first_stack_top() -> u64 {
    // SAFETY: the loader sets it before any library's code runs.
    unsafe { __libc_stack_end + 8 }
}

/// Every signal must be blocked.
pub fn after_fork() {
    let survivor = Thread::current();
    let is_gone = |thread: &&Thread| !survivor.is_some_and(|survivor| ptr::eq(*thread, survivor));
    Thread::pool().filter(|thread| thread.in_use.load(Relaxed)).filter(is_gone).for_each(Thread::release);
    if let Some(thread) = survivor {
        // SAFETY: our signal is blocked.
        thread.start_sampling(unsafe { &*thread.sampler.get() }.stack_top());
    }
}

/// Called by [`arch::thread_entry`], which then jumps to the function that this returns.
pub extern "C" fn begin(thread: &'static Thread, stack_pointer: u64) -> Start {
    thread.enter(stack_pointer + START_FRAMES_BYTES);
    thread.start.get()
}

extern "C" fn end(_: *mut c_void) {
    let Some(thread) = Thread::current().filter(|_| process::is_own()) else {
        return;
    };
    let mask = sys::change_mask(libc::SIG_SETMASK, !0);
    if !thread.is_retired.get() {
        thread.stop_sampling();
    }
    // SAFETY: the slot is this thread's.
    unsafe { *arch::thread_slot() = ptr::null() };
    // The perf event fires until the recorder has closed it, and by then the program may have freed its signal stack.
    let mask = thread.view.hand_back(mask) | if thread.replaced_stack.exists() { signals::bit(SIGNAL) } else { 0 };
    if signals::take_stack_back(thread) {
        thread.release();
    }
    sys::change_mask(libc::SIG_SETMASK, mask);
}

/// Runs `create` with our entry point in place of the program's. Both kinds of `create` return 0 on success.
fn create_sampled(
    function: ThreadFunction,
    argument: *mut c_void,
    create: impl FnOnce(ThreadFunction, *mut c_void) -> c_int,
) -> c_int {
    let is_ours = process::is_own();
    let Some(thread) = is_ours.then(Thread::claim).flatten() else { return create(function, argument) };
    thread.start.set(Start { function: function as usize, argument: argument as usize });
    thread.view.reset();
    let result = signals::with_programs_mask(|| create(arch::thread_entry, ptr::from_ref(thread).cast_mut().cast()));
    if result != 0 {
        thread.release();
    }
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    id: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    function: ThreadFunction,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the program's own arguments, with an entry point of the same type.
    create_sampled(function, argument, |entry, value| unsafe {
        libc_next::pthread_create(id, attributes, entry, value)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn thrd_create(id: *mut libc::pthread_t, function: ThreadFunction, argument: *mut c_void) -> c_int {
    // SAFETY: as in `pthread_create`.
    create_sampled(function, argument, |entry, value| unsafe { libc_next::thrd_create(id, entry, value) })
}
