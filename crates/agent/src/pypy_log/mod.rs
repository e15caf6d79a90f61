//! Leading the log of PyPy's JIT into the ring.
//!
//! PyPy asks for `PYPYLOG` when it starts and after each `fork`. If the answer ends in `:-`, it writes to whatever
//! stream its exported `pypy_debug_file` holds. So we answer in place of the environment, and put a stream of our own
//! there. The program sees no variable, no descriptor and no file; a full ring drops text instead of waiting; and the
//! log stays in order with the samples, which matters because the addresses of freed code are used again.

mod stream;
mod users_log;

use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use libc::FILE;

pub use stream::after_fork;
use users_log::Setting;

use crate::{libc_next, process, sys};

const VARIABLE: &CStr = c"PYPYLOG";

/// PyPy removes the variable after an answer like ours, although the user's own would have stayed.
static KEEPS_VARIABLE: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    fn secure_getenv(name: *const c_char) -> *mut c_char;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getenv(name: *const c_char) -> *mut c_char {
    // SAFETY: the program's own argument. An allocator may ask before anything could be looked up, and the two
    // functions differ only in set-user-ID programs, which never load us.
    unsafe {
        let value = if process::has_joined() { libc_next::getenv(name) } else { secure_getenv(name) };
        if CStr::from_ptr(name) != VARIABLE {
            return value;
        }
        let errno = sys::errno();
        let answer = divert(value.as_ref().map_or(c"", |value| CStr::from_ptr(value)));
        sys::set_errno(errno);
        answer.map_or(value, |answer| answer.as_ptr().cast_mut())
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn unsetenv(name: *const c_char) -> c_int {
    // SAFETY: the program's own argument, which is the variable's name if the flag is set.
    unsafe {
        let is_spared = KEEPS_VARIABLE.swap(false, Relaxed) && !name.is_null() && CStr::from_ptr(name) == VARIABLE;
        if is_spared { 0 } else { libc_next::unsetenv(name) }
    }
}

/// The answer for PyPy, if it is PyPy that asks because it is about to open its log.
fn divert(users: &CStr) -> Option<&'static CStr> {
    process::current()?;
    // SAFETY: the symbol is a `FILE *`, which only the calling thread uses while the log is not open.
    unsafe {
        let Some(file) = libc::dlsym(libc::RTLD_DEFAULT, c"pypy_debug_file".as_ptr()).cast::<*mut FILE>().as_mut()
        else {
            libc::dlerror();
            return None;
        };
        let setting = Setting::parse(users.to_bytes()).filter(|_| file.is_null())?;
        let (stream, answer) = stream::open(&setting)?;
        *file = stream;
        KEEPS_VARIABLE.store(setting.is_inherited(), Relaxed);
        Some(answer)
    }
}
