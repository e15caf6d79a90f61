//! Starting the parts of a preloaded agent: when the program starts, and again in each forked child.

use core::ffi::CStr;

use protocol::session;

use crate::{exit, heap, libc_next, lifecycle, process, pypy_log, sampler, signals, sys};

/// It runs once. Never inlined, or every hook would need its large frame, which a small thread stack has no room for.
#[cold]
#[inline(never)]
pub fn start() -> Option<()> {
    libc_next::resolve_all();
    let prepare = || {
        signals::install();
        lifecycle::prepare();
        exit::prepare();
        // SAFETY: the handler is a plain function that lives as long as the process.
        unsafe { libc::pthread_atfork(None, None, Some(after_fork)) };
    };
    // SAFETY: `getenv` returns null or a C string, which is copied at once. This is the first session.
    unsafe { process::join(CStr::from_ptr(libc::getenv(session::VARIABLE.as_ptr()).as_ref()?).to_bytes(), prepare) }?;
    lifecycle::adopt_first();
    process::channel().map(heap::start)
}

extern "C" fn after_fork() {
    let (errno, mask) = (sys::errno(), sys::change_mask(libc::SIG_SETMASK, !0));
    // SAFETY: this is a forked child's only thread, and every signal is blocked.
    unsafe {
        process::after_fork();
        signals::after_fork();
        sampler::after_fork();
        heap::after_fork();
        pypy_log::after_fork();
        lifecycle::after_fork();
    }
    sys::change_mask(libc::SIG_SETMASK, mask);
    sys::set_errno(errno);
}
