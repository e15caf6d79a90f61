//! Following threads from their start to their end, in a preloaded agent.

use core::ffi::{c_int, c_void};
use core::ptr;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use protocol::record::{Startup, kind};
use protocol::session::SIGNAL;
use zerocopy::IntoBytes;

use crate::libc_next::{self, ThreadFunction};
use crate::thread::{self, Thread};
use crate::{actions, arch, process, sampler, signals, sys, timer};

/// Room for libc's frames above a thread's function.
const START_FRAMES_BYTES: u64 = 512;
const NO_KEY: u32 = u32::MAX;

/// Its destructor tells us that a thread is ending, however it ends.
static KEY: AtomicU32 = AtomicU32::new(NO_KEY);

/// The function that a new thread goes on with, and its argument.
#[repr(C)]
struct Start(usize, usize);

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
        enter(thread, thread::first_stack_top());
        report_startup(false);
        process::channel().into_iter().for_each(sampler::describe_modules);
    }
}

/// # Safety
/// The caller must be a forked child's only thread, with every signal blocked.
pub unsafe fn after_fork() {
    // SAFETY: the caller vouches for it.
    unsafe { thread::after_fork(Thread::current()) };
    Thread::current().into_iter().for_each(Thread::start_sampling);
    report_startup(true);
}

/// Tells how much CPU time the process has used before its first clock began to run.
fn report_startup(is_fork: bool) -> Option<()> {
    let channel = process::channel()?;
    let startup = Startup { time_ns: sys::now_ns(), cpu_ns: sys::process_cpu_ns()?, is_fork: is_fork.into() };
    channel.send(kind::STARTUP, &[startup.as_bytes()])
}

fn enter(thread: &'static Thread, stack_top: u64) {
    let mask = sys::change_mask(libc::SIG_SETMASK, !0);
    if KEY.load(Relaxed) != NO_KEY {
        // SAFETY: the value is only handed back to `end`.
        unsafe { libc::pthread_setspecific(KEY.load(Relaxed), ptr::from_ref(thread).cast()) };
    }
    let mask = if timer::uses_fallback() { mask } else { thread.view.take_over(mask) };
    thread.adopt(stack_top);
    signals::lend_stack();
    sys::change_mask(libc::SIG_SETMASK, mask);
}

arch::thread_entry!(thread_entry => begin);

extern "C" fn begin(thread: &'static Thread, stack_pointer: u64) -> Start {
    enter(thread, stack_pointer + START_FRAMES_BYTES);
    Start(thread.start[0].load(Relaxed), thread.start[1].load(Relaxed))
}

extern "C" fn end(_: *mut c_void) {
    let Some(thread) = Thread::current().filter(|_| process::is_own()) else { return };
    let mask = sys::change_mask(libc::SIG_SETMASK, !0);
    thread.stop_sampling();
    Thread::disown_caller();
    // The perf event fires until the recorder has closed it, and by then the program may have freed its signal stack.
    let mask = thread.view.hand_back(mask) | thread.replaced_stack.get().map_or(0, |_| sys::bit(SIGNAL));
    if signals::take_stack_back(thread) {
        // SAFETY: this thread has let go of the state and of its stack.
        unsafe { thread.release() };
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
    thread.start[0].store(function as usize, Relaxed);
    thread.start[1].store(argument as usize, Relaxed);
    thread.view.reset();
    let result = signals::with_programs_mask(|| create(thread_entry, ptr::from_ref(thread).cast_mut().cast()));
    if result != 0 {
        // SAFETY: no thread has had it.
        unsafe { thread.release() };
    }
    if timer::uses_fallback() {
        actions::claim_fallback_signal();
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
