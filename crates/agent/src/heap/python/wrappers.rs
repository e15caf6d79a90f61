//! The functions that stand in for those of CPython's allocators.
//!
//! pymalloc serves small requests from its arenas. We count those, and ask it for a large block in place of one that
//! is sampled. That comes from `malloc`, whose hooks report it and its end, so pymalloc's `free` needs no wrapper.
//! mimalloc, in free-threaded builds, serves every size, and gets all four wrappers.

use core::ffi::c_void;
use core::mem::transmute;
use core::ptr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::heap::{Block, allocate, countdown, reallocate, release, uncounted};

/// pymalloc's `SMALL_REQUEST_THRESHOLD`
pub const SMALL_BYTES: usize = 512;

pub type Context = *mut c_void;

pub struct Domain {
    pub wrapped: [AtomicUsize; 4],
    /// The largest request that does not reach `malloc`.
    pub small_bytes: AtomicUsize,
}

pub static DOMAINS: [Domain; 3] =
    [const { Domain { wrapped: [const { AtomicUsize::new(0) }; 4], small_bytes: AtomicUsize::new(0) } }; 3];

/// The functions that are wrapped. Each is as unsafe as the one that it calls.
pub struct Next<const DOMAIN: usize>;

macro_rules! next {
    ($($index:literal: $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        impl<const DOMAIN: usize> Next<DOMAIN> {$(
            #[inline(always)]
            pub unsafe fn $name(context: Context, $($argument: $type),*) -> $result {
                // Where loads may pass each other, another thread can see the wrapper a moment before this.
                let function = loop {
                    if let stored @ 1.. = DOMAINS[DOMAIN].wrapped[$index].load(Relaxed) {
                        break stored;
                    }
                };
                // SAFETY: it was stored before its wrapper was set, and the caller vouches for the arguments.
                unsafe { transmute::<usize, unsafe extern "C" fn(Context, $($type),*) -> $result>(function)(context, $($argument),*) }
            }
        )*}
    };
}

next! {
    0: malloc(size: usize) -> Block;
    1: calloc(count: usize, size: usize) -> Block;
    2: realloc(old: Block, size: usize) -> Block;
    3: free(block: Block) -> ();
}

/// The wrappers of an allocator that serves every size itself.
pub struct Whole<const DOMAIN: usize>;

impl<const DOMAIN: usize> Whole<DOMAIN> {
    pub fn functions() -> [usize; 4] {
        [Self::malloc as *const (), Self::calloc as _, Self::realloc as _, Self::free as _].map(|it| it as usize)
    }

    unsafe extern "C" fn malloc(context: Context, size: usize) -> Block {
        // SAFETY: these are the interpreter's own arguments.
        allocate(size, move || unsafe { Next::<DOMAIN>::malloc(context, size) })
    }

    unsafe extern "C" fn calloc(context: Context, count: usize, size: usize) -> Block {
        // SAFETY: as above.
        allocate(count.saturating_mul(size), move || unsafe { Next::<DOMAIN>::calloc(context, count, size) })
    }

    unsafe extern "C" fn realloc(context: Context, old: Block, size: usize) -> Block {
        // SAFETY: as above.
        reallocate(old, size, |_| 0, move || unsafe { Next::<DOMAIN>::realloc(context, old, size) })
    }

    unsafe extern "C" fn free(context: Context, block: Block) {
        // SAFETY: as above.
        release(block, move || unsafe { Next::<DOMAIN>::free(context, block) })
    }
}

/// The wrappers of an allocator that passes large requests on to `malloc`.
pub struct Small<const DOMAIN: usize>;

impl<const DOMAIN: usize> Small<DOMAIN> {
    pub fn functions() -> [usize; 3] {
        [Self::malloc as *const (), Self::calloc as _, Self::realloc as _].map(|it| it as usize)
    }

    #[inline(always)]
    fn passes(size: usize) -> bool {
        size > DOMAINS[DOMAIN].small_bytes.load(Relaxed) || countdown::passes(size)
    }

    /// Calls with the size that was asked for, or with a large one if it is sampled.
    #[cold]
    #[inline(never)]
    fn expire(size: usize, call: impl FnOnce(usize) -> Block) -> Block {
        match countdown::expire(size, || false) {
            Some(size) => countdown::standing_for(size, || call(SMALL_BYTES + 1)),
            None => call(size),
        }
    }

    unsafe extern "C" fn malloc(context: Context, size: usize) -> Block {
        // SAFETY: these are the interpreter's own arguments, or the size is larger.
        let call = move |size| unsafe { Next::<DOMAIN>::malloc(context, size) };
        if Self::passes(size) { call(size) } else { Self::expire(size, call) }
    }

    unsafe extern "C" fn calloc(context: Context, count: usize, size: usize) -> Block {
        // SAFETY: as above.
        let call = move |count, size| unsafe { Next::<DOMAIN>::calloc(context, count, size) };
        let bytes = count.saturating_mul(size);
        if Self::passes(bytes) { call(count, size) } else { Self::expire(bytes, move |bytes| call(1, bytes)) }
    }

    /// A block that has come from `malloc` stays there however small it gets, and is counted there.
    unsafe extern "C" fn realloc(context: Context, old: Block, size: usize) -> Block {
        // SAFETY: as above.
        let call = move |old, size| unsafe { Next::<DOMAIN>::realloc(context, old, size) };
        let (new, is_uncounted) = uncounted(|| call(old, size));
        if new.is_null() || !is_uncounted || Self::passes(size) {
            return new;
        }
        let moved = Self::expire(size, |wanted| if wanted == size { ptr::null_mut() } else { call(new, wanted) });
        if moved.is_null() { new } else { moved }
    }
}
