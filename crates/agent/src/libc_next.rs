//! The functions that our hooks stand in for.

use core::ffi::{c_char, c_int, c_void};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use libc::*;

pub type Strings = *const *const c_char;
pub type ThreadFunction = extern "C" fn(*mut c_void) -> *mut c_void;

macro_rules! next_functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        #[allow(non_camel_case_types)]
        enum Index { $($name),* }

        const NAMES: &[&str] = &[$(concat!(stringify!($name), "\0")),*];

        $(
            /// # Safety
            /// As for the C function.
            pub unsafe fn $name($($argument: $type),*) -> $result {
                // SAFETY: the symbol has this type, and the caller vouches for the arguments.
                unsafe {
                    let function: Option<unsafe extern "C" fn($($type),*) -> $result> =
                        core::mem::transmute(address(Index::$name as usize));
                    match function {
                        Some(function) => function($($argument),*),
                        None => {
                            crate::sys::set_errno(ENOSYS);
                            -1isize as $result
                        }
                    }
                }
            }
        )*
    };
}

next_functions! {
    fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int;
    fn signal(signal: c_int, handler: sighandler_t) -> sighandler_t;
    fn sysv_signal(signal: c_int, handler: sighandler_t) -> sighandler_t;
    fn sigset(signal: c_int, handler: sighandler_t) -> sighandler_t;
    fn siginterrupt(signal: c_int, interrupt: c_int) -> c_int;
    fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int;
    fn pthread_sigmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int;
    fn sigpending(set: *mut sigset_t) -> c_int;
    fn sigsuspend(mask: *const sigset_t) -> c_int;
    fn sigtimedwait(set: *const sigset_t, info: *mut siginfo_t, timeout: *const timespec) -> c_int;
    fn ppoll(files: *mut pollfd, count: nfds_t, timeout: *const timespec, mask: *const sigset_t) -> c_int;
    fn __ppoll_chk(files: *mut pollfd, count: nfds_t, timeout: *const timespec, mask: *const sigset_t, bytes: usize)
        -> c_int;
    fn pselect(count: c_int, read: *mut fd_set, write: *mut fd_set, error: *mut fd_set, timeout: *const timespec,
        mask: *const sigset_t) -> c_int;
    fn epoll_pwait(epoll: c_int, events: *mut epoll_event, count: c_int, timeout: c_int, mask: *const sigset_t)
        -> c_int;
    fn epoll_pwait2(epoll: c_int, events: *mut epoll_event, count: c_int, timeout: *const timespec,
        mask: *const sigset_t) -> c_int;
    fn signalfd(file: c_int, set: *const sigset_t, flags: c_int) -> c_int;
    fn raise(signal: c_int) -> c_int;
    fn pthread_kill(thread: pthread_t, signal: c_int) -> c_int;
    fn pthread_create(thread: *mut pthread_t, attributes: *const pthread_attr_t, function: ThreadFunction,
        argument: *mut c_void) -> c_int;
    fn thrd_create(thread: *mut pthread_t, function: ThreadFunction, argument: *mut c_void) -> c_int;
    fn getenv(name: *const c_char) -> *mut c_char;
    fn unsetenv(name: *const c_char) -> c_int;
    fn dlclose(handle: *mut c_void) -> c_int;
    fn execve(path: *const c_char, arguments: Strings, environment: Strings) -> c_int;
    fn execvpe(name: *const c_char, arguments: Strings, environment: Strings) -> c_int;
    fn fexecve(file: c_int, arguments: Strings, environment: Strings) -> c_int;
    fn execveat(directory: c_int, path: *const c_char, arguments: Strings, environment: Strings, flags: c_int) -> c_int;
    fn posix_spawn(pid: *mut pid_t, path: *const c_char, actions: *const c_void, attributes: *const c_void,
        arguments: Strings, environment: Strings) -> c_int;
    fn posix_spawnp(pid: *mut pid_t, name: *const c_char, actions: *const c_void, attributes: *const c_void,
        arguments: Strings, environment: Strings) -> c_int;
    fn system(command: *const c_char) -> c_int;
    fn popen(command: *const c_char, mode: *const c_char) -> *mut FILE;
}

static ADDRESSES: [AtomicUsize; NAMES.len()] = [const { AtomicUsize::new(0) }; NAMES.len()];

/// Looks all of them up at the start, since a hook may later be called in a signal handler or after `vfork`.
pub fn resolve_all() {
    if (0..NAMES.len()).filter(|&index| address(index) == 0).count() > 0 {
        // SAFETY: it has no preconditions. It clears the message about a function that this libc lacks.
        unsafe { dlerror() };
    }
}

fn address(index: usize) -> usize {
    if ADDRESSES[index].load(Relaxed) == 0 {
        // SAFETY: the name ends in a zero byte.
        ADDRESSES[index].store(unsafe { dlsym(RTLD_NEXT, NAMES[index].as_ptr().cast()) } as usize, Relaxed);
    }
    ADDRESSES[index].load(Relaxed)
}
