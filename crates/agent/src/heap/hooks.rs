//! The allocation functions that we stand in for.

use core::ffi::c_int;
use core::ptr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::next::{Hook, hooks};
use super::{Block, allocate, count, reallocate, release, report, uncounted};
use crate::{dynamic, sys};

pub static ALL: [&[&Hook]; 3] = [C, OPERATORS, JEMALLOC];

hooks! {
    C in "coresample_malloc";

    fn malloc(size: usize) -> Block, with call { allocate(size, call) }
    fn calloc(count: usize, size: usize) -> Block, with call { allocate(count.saturating_mul(size), call) }
    fn aligned_alloc(alignment: usize, size: usize) -> Block, with call { allocate(size, call) }
    fn memalign(alignment: usize, size: usize) -> Block, with call { allocate(size, call) }
    fn valloc(size: usize) -> Block, with call { allocate(size, call) }
    fn pvalloc(size: usize) -> Block, with call { allocate(size, call) }
    fn realloc(old: Block, size: usize) -> Block, with call { reallocate(old, size, usable_size, call) }
    fn free(block: Block) -> (), with call { release(block, call) }

    fn posix_memalign(place: *mut Block, alignment: usize, size: usize) -> c_int, with call {
        let mut error = 0;
        allocate(size, || {
            error = call();
            // SAFETY: a call that succeeds has just written there.
            if error == 0 { unsafe { *place } } else { ptr::null_mut() }
        });
        error
    }

    // glibc's calls `realloc` by its name, which would count twice, and another allocator's does not.
    fn reallocarray(old: Block, count: usize, size: usize) -> Block, with _call {
        let Some(size) = count.checked_mul(size) else {
            sys::set_errno(libc::ENOMEM);
            return ptr::null_mut();
        };
        // SAFETY: these are the program's own arguments.
        unsafe { realloc(old, size) }
    }

    // Older C libraries lack these two.
    fn free_sized(block: Block, size: usize) -> (), with _call { free_plainly(block) }
    fn free_aligned_sized(block: Block, alignment: usize, size: usize) -> (), with _call { free_plainly(block) }

    // Arrow carries its own copy of mimalloc.
    fn arrow_mi_malloc_aligned(size: usize, alignment: usize) -> Block, with call { allocate(size, call) }
    fn arrow_mi_free(block: Block) -> (), with call { release(block, call) }
    fn arrow_mi_realloc_aligned(old: Block, size: usize, alignment: usize) -> Block, with call {
        reallocate(old, size, |_| 0, call)
    }
}

/// Defines C++'s `new` and `delete`. Each form has at most two more arguments of one word, which are passed on.
macro_rules! operators {
    (new: $($new:ident)*; delete: $($delete:ident)*;) => {
        hooks! {
            OPERATORS in "coresample_new";
            $(fn $new(size: usize, second: usize, third: usize) -> Block, with call { new(size, call) })*
            $(fn $delete(block: Block, second: usize, third: usize) -> (), with call { release(block, call) })*
        }
    };
}

operators! {
    new: _Znwm _ZnwmRKSt9nothrow_t _ZnwmSt11align_val_t _ZnwmSt11align_val_tRKSt9nothrow_t
        _Znam _ZnamRKSt9nothrow_t _ZnamSt11align_val_t _ZnamSt11align_val_tRKSt9nothrow_t;
    delete: _ZdlPv _ZdlPvm _ZdlPvRKSt9nothrow_t _ZdlPvSt11align_val_t _ZdlPvmSt11align_val_t
        _ZdlPvSt11align_val_tRKSt9nothrow_t _ZdaPv _ZdaPvm _ZdaPvRKSt9nothrow_t _ZdaPvSt11align_val_t
        _ZdaPvmSt11align_val_t _ZdaPvSt11align_val_tRKSt9nothrow_t;
}

hooks! {
    JEMALLOC in "coresample_new";

    // Libraries that find this symbol use it to free what they got from `malloc`.
    fn sdallocx(block: Block, size: usize, flags: c_int) -> (), with _call { free_plainly(block) }
}

/// The C++ library's own operators call `malloc`, and an allocator's need not.
#[inline(always)]
fn new(size: usize, call: impl FnOnce() -> Block) -> Block {
    let (block, is_uncounted) = uncounted(call);
    if let Some(size) = is_uncounted.then(|| count(size)).flatten() {
        report::allocation(block, size, 0);
    }
    block
}

fn free_plainly(block: Block) {
    // SAFETY: the program frees it.
    unsafe { free(block) }
}

/// 0 if the allocator cannot tell.
fn usable_size(block: Block) -> usize {
    static FUNCTION: AtomicUsize = AtomicUsize::new(0);
    const MISSING: usize = 1;
    if FUNCTION.load(Relaxed) == 0 {
        // The C library's would misread the block of another allocator.
        let realloc = realloc::HOOK.resolve().map_or(0, |function| function as usize);
        let found =
            dynamic::find_map(|module| module.contains(realloc).then(|| module.function(c"malloc_usable_size")));
        FUNCTION.store(found.flatten().unwrap_or(MISSING), Relaxed);
    }
    match FUNCTION.load(Relaxed) {
        MISSING => 0,
        // SAFETY: the symbol has this type, and the program is about to pass the same block to `realloc`.
        function => unsafe { core::mem::transmute::<usize, unsafe extern "C" fn(Block) -> usize>(function)(block) },
    }
}
