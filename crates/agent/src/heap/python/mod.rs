//! CPython's own allocators, which `malloc` does not see: when to put [wrappers] around them, and which.

mod wrappers;

use core::ffi::{CStr, c_int};
use core::mem::transmute;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use protocol::record::{kind, note};
use zerocopy::IntoBytes;

use super::{Block, countdown};
use crate::{dynamic, gate, sys};
use wrappers::{Context, DOMAINS, Next, SMALL_BYTES, Small, Whole};

const RAW: usize = 0;
const MEM: usize = 1;
const OBJECT: usize = 2;
/// A program that embeds Python may start it late or never, and is watched for only this many allocations.
const PATIENCE: u32 = 20_000;

/// `PyMemAllocatorEx`. Our wrappers keep the context, so that a thread may call while they are being set.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Allocator {
    context: usize,
    /// `malloc`, `calloc`, `realloc` and `free`
    functions: [usize; 4],
}

/// The address of a function of the interpreter, or 0.
struct Function(&'static CStr, AtomicUsize);

static GET_ALLOCATOR: Function = Function(c"PyMem_GetAllocator", AtomicUsize::new(0));
static SET_ALLOCATOR: Function = Function(c"PyMem_SetAllocator", AtomicUsize::new(0));
static IS_INITIALIZED: Function = Function(c"Py_IsInitialized", AtomicUsize::new(0));
static THREAD_STATE: Function = Function(c"PyGILState_GetThisThreadState", AtomicUsize::new(0));
static ONLY_FREE_THREADED: Function = Function(c"_Py_DecRefShared", AtomicUsize::new(0));
static FUNCTIONS: [&Function; 5] =
    [&GET_ALLOCATOR, &SET_ALLOCATOR, &IS_INITIALIZED, &THREAD_STATE, &ONLY_FREE_THREADED];

static PATIENCE_LEFT: AtomicU32 = AtomicU32::new(0);
static IS_INTERCEPTED: AtomicBool = AtomicBool::new(false);
static IS_PROBED: AtomicBool = AtomicBool::new(false);
static WAS_INITIALIZED: AtomicBool = AtomicBool::new(false);

/// For a program that is linked with the interpreter, before that starts.
pub fn await_start() {
    match find().then(|| SET_ALLOCATOR.get()) {
        Some(Some(_)) => PATIENCE_LEFT.store(PATIENCE, Relaxed),
        // Python 2 allocates while it holds the lock that asking for a thread state takes.
        Some(None) => intercept(true),
        None => {}
    }
}

/// While this is true, it must be asked at every allocation. The moment to step in is when the first thread state
/// exists: `PYTHONMALLOC` has been applied by then, and `tracemalloc` has not started.
pub fn is_starting() -> bool {
    let left @ 1.. = PATIENCE_LEFT.load(Relaxed) else { return false };
    // Reading a thread-local variable may allocate.
    PATIENCE_LEFT.store(0, Relaxed);
    // SAFETY: it takes no arguments, and may be called before the interpreter has started.
    let thread_state = THREAD_STATE.get().map(|it| unsafe { transmute::<usize, extern "C" fn() -> usize>(it)() });
    if thread_state == Some(0) {
        PATIENCE_LEFT.store(left - 1, Relaxed);
        return true;
    }
    // The program's very first line may hold its peak, and needs its Python frames.
    sys::keeping_errno(|| {
        gate::with_channel(|channel| {
            sys::notify(&channel.header.wakeups);
            channel.await_interpreter();
        })
    });
    intercept(true);
    false
}

/// A stack has had Python frames, which shows that a library which was loaded later is ready to be called.
pub fn notice_running() {
    if !IS_INTERCEPTED.load(Relaxed) && !gate::is_late() && !IS_PROBED.swap(true, Relaxed) && find() {
        IS_PROBED.store(false, Relaxed);
        intercept(false);
    }
}

/// The caller must have the GIL.
pub fn wrap_late() {
    if find() && may_wrap(false) {
        wrap_all();
    }
}

/// A wrapper that `tracemalloc` has wrapped in turn stays, and passes every call on.
pub fn unwrap() {
    for domain in [RAW, MEM, OBJECT] {
        if let Some(ours) = get(domain).filter(|allocator| is_ours(domain, allocator)) {
            set(domain, Allocator { functions: DOMAINS[domain].wrapped.each_ref().map(|it| it.load(Relaxed)), ..ours });
        }
    }
}

pub fn forget_library() {
    let Some(function) = IS_INITIALIZED.get() else { return };
    if dynamic::find_map(|module| module.contains(function).then_some(())).is_none() {
        FUNCTIONS.iter().for_each(|function| function.1.store(0, Relaxed));
    }
}

/// True once, when the interpreter has run the program's exit functions and is about to free its modules.
pub fn has_just_finalized() -> bool {
    // SAFETY: it takes no arguments, and only reads a flag.
    let is_initialized =
        IS_INITIALIZED.get().is_some_and(|it| unsafe { transmute::<usize, extern "C" fn() -> c_int>(it)() } != 0);
    WAS_INITIALIZED.swap(is_initialized, Relaxed) && !is_initialized
}

impl Function {
    fn get(&self) -> Option<usize> {
        Some(self.1.load(Relaxed)).filter(|&address| address != 0)
    }
}

fn find() -> bool {
    let found = dynamic::find_map(|module| {
        module.function(IS_INITIALIZED.0)?;
        FUNCTIONS.iter().for_each(|Function(name, address)| address.store(module.function(name).unwrap_or(0), Relaxed));
        Some(())
    });
    found.is_some()
}

/// We may be inside pymalloc now, so the allocators are probed at the next request for an object.
fn intercept(is_starting: bool) {
    if !IS_INTERCEPTED.swap(true, Relaxed)
        && may_wrap(is_starting)
        && let Some(mut allocator) = get(OBJECT)
    {
        DOMAINS[OBJECT].wrapped[0].store(allocator.functions[0], Relaxed);
        allocator.functions[0] = first_malloc as *const () as usize;
        set(OBJECT, allocator);
    }
}

unsafe extern "C" fn first_malloc(context: Context, size: usize) -> Block {
    if !IS_PROBED.swap(true, Relaxed)
        && let Some(mut allocator) = get(OBJECT)
    {
        if allocator.functions[0] == first_malloc as *const () as usize {
            allocator.functions[0] = DOMAINS[OBJECT].wrapped[0].load(Relaxed);
            set(OBJECT, allocator);
            wrap_all();
        } else {
            say_unseen();
        }
    }
    // SAFETY: these are the interpreter's own arguments.
    unsafe { Next::<OBJECT>::malloc(context, size) }
}

/// An allocator with a context is Python's debug hooks or `tracemalloc`. The collector of a free-threaded build must
/// recognise the first, and the second would record our larger blocks, and remove us when it stops.
fn may_wrap(is_starting: bool) -> bool {
    let is_harmless = is_starting && ONLY_FREE_THREADED.get().is_none();
    let may_wrap = get(OBJECT).is_some_and(|allocator| allocator.context == 0 || is_harmless);
    if !may_wrap {
        say_unseen();
    }
    may_wrap
}

fn say_unseen() {
    gate::with_channel(|channel| channel.send(kind::NOTE, &[note::SMALL_OBJECTS_UNSEEN.as_bytes()]));
}

/// In this order, since the others pass large requests on to the first.
fn wrap_all() {
    wrap::<RAW>();
    wrap::<MEM>();
    wrap::<OBJECT>();
}

/// Finds out by trying which requests reach a hook already, so that every setting of `PYTHONMALLOC` counts once.
fn wrap<const DOMAIN: usize>() {
    let Some(mut allocator) = get(DOMAIN).filter(|allocator| !is_ours(DOMAIN, allocator)) else { return };
    DOMAINS[DOMAIN]
        .wrapped
        .iter()
        .zip(allocator.functions)
        .for_each(|(place, function)| place.store(function, Relaxed));
    // Threads without the GIL may call the raw wrappers as soon as the interpreter has them.
    core::sync::atomic::fence(core::sync::atomic::Ordering::Release);
    let context = allocator.context as Context;
    // SAFETY: the caller is where the interpreter itself could allocate.
    let try_once = |size| unsafe { Next::<DOMAIN>::free(context, Next::<DOMAIN>::malloc(context, size)) };
    // Twice, since a new arena takes some bookkeeping from `malloc`.
    let is_counted = |size| (0..2).all(|_| countdown::measure(|| try_once(size)) >= size as u64);
    if !is_counted(8 * SMALL_BYTES) {
        allocator.functions = Whole::<DOMAIN>::functions();
    } else if let Some(small_bytes) = (8..=SMALL_BYTES).rev().step_by(8).find(|&size| !is_counted(size)) {
        DOMAINS[DOMAIN].small_bytes.store(small_bytes, Relaxed);
        allocator.functions[..3].copy_from_slice(&Small::<DOMAIN>::functions());
    }
    set(DOMAIN, allocator);
}

fn is_ours(domain: usize, allocator: &Allocator) -> bool {
    let wrapped = DOMAINS[domain].wrapped[0].load(Relaxed);
    let is_agents = |function| dynamic::find_map(|module| module.is_agent().then(|| module.contains(function)));
    wrapped != 0 && is_agents(allocator.functions[0]) == Some(true)
}

fn get(domain: usize) -> Option<Allocator> {
    let mut allocator = Allocator::default();
    // SAFETY: it writes one allocator.
    unsafe {
        transmute::<usize, extern "C" fn(c_int, &mut Allocator)>(GET_ALLOCATOR.get()?)(domain as c_int, &mut allocator)
    };
    Some(allocator)
}

fn set(domain: usize, allocator: Allocator) {
    if let Some(function) = SET_ALLOCATOR.get() {
        // SAFETY: it copies one allocator, whose functions serve the same blocks as those that it replaces.
        unsafe { transmute::<usize, extern "C" fn(c_int, &Allocator)>(function)(domain as c_int, &allocator) };
    }
}
