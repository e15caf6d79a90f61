//! The hooks for `dlopen` and `dlclose`, through which the other parts learn that libraries come and go.

use core::ffi::{c_char, c_int, c_void};

use crate::{arch, heap, libc_next, numba, sampler};

// The loader searches for a library by who asks for it.
arch::jumping_hook!(dlopen => before_dlopen);

/// Returns the address of the real function.
unsafe extern "C" fn before_dlopen(path: *const c_char) -> usize {
    // SAFETY: the program's own argument.
    unsafe { numba::before_dlopen(path) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    // SAFETY: the program's own argument.
    let result = sampler::unloading(|| unsafe { libc_next::dlclose(handle) });
    heap::after_dlclose();
    result
}
