//! The functions that our hooks stand in for.

use core::ffi::{c_char, c_int, c_void};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use libc::*;

use crate::arch::{FIRST_GLIBC, REVISED};

pub type Strings = *const *const c_char;
pub type ThreadFunction = extern "C" fn(*mut c_void) -> *mut c_void;

/// Starts the name that we give to the first version of a function that has [changed](REVISED). The first `posix_spawn` runs
/// a file of unknown format with the shell, and the first `pthread_kill` fails for a thread that has ended.
const OLD_PREFIX: &str = "coresample_old_";

macro_rules! next_functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        #[allow(non_camel_case_types)]
        enum Index { $($name),* }

        const NAMES: &[&str] = &[$(concat!(stringify!($name), "\0")),*];

        $(
            /// # Safety
            /// As for the C function.
            #[allow(non_snake_case)]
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
    fn poll(files: *mut pollfd, count: nfds_t, timeout: c_int) -> c_int;
    fn __poll_chk(files: *mut pollfd, count: nfds_t, timeout: c_int, bytes: usize) -> c_int;
    fn select(count: c_int, read: *mut fd_set, write: *mut fd_set, error: *mut fd_set, timeout: *mut timeval) -> c_int;
    fn epoll_wait(epoll: c_int, events: *mut epoll_event, count: c_int, timeout: c_int) -> c_int;
    fn nanosleep(time: *const timespec, rest: *mut timespec) -> c_int;
    fn clock_nanosleep(clock: clockid_t, flags: c_int, time: *const timespec, rest: *mut timespec) -> c_int;
    fn usleep(microseconds: c_uint) -> c_int;
    fn sleep(seconds: c_uint) -> c_uint;
    fn pause() -> c_int;
    fn sem_timedwait(semaphore: *mut sem_t, deadline: *const timespec) -> c_int;
    fn sem_clockwait(semaphore: *mut sem_t, clock: clockid_t, deadline: *const timespec) -> c_int;
    fn signalfd(file: c_int, set: *const sigset_t, flags: c_int) -> c_int;
    fn raise(signal: c_int) -> c_int;
    fn pthread_kill(thread: pthread_t, signal: c_int) -> c_int;
    fn coresample_old_pthread_kill(thread: pthread_t, signal: c_int) -> c_int;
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
    fn coresample_old_posix_spawn(pid: *mut pid_t, path: *const c_char, actions: *const c_void,
        attributes: *const c_void, arguments: Strings, environment: Strings) -> c_int;
    fn coresample_old_posix_spawnp(pid: *mut pid_t, name: *const c_char, actions: *const c_void,
        attributes: *const c_void, arguments: Strings, environment: Strings) -> c_int;
    fn _exit(status: c_int) -> c_int;
    fn _Exit(status: c_int) -> c_int;
    fn wait(status: *mut c_int) -> pid_t;
    fn waitpid(pid: pid_t, status: *mut c_int, options: c_int) -> pid_t;
    fn wait3(status: *mut c_int, options: c_int, usage: *mut rusage) -> pid_t;
    fn wait4(pid: pid_t, status: *mut c_int, options: c_int, usage: *mut rusage) -> pid_t;
    fn waitid(kind: idtype_t, id: id_t, info: *mut siginfo_t, options: c_int) -> c_int;
    fn pclose(stream: *mut FILE) -> c_int;
    fn system(command: *const c_char) -> c_int;
    fn popen(command: *const c_char, mode: *const c_char) -> *mut FILE;
}

static ADDRESSES: [AtomicUsize; NAMES.len()] = [const { AtomicUsize::new(0) }; NAMES.len()];

/// Looks all of them up at the start, since a hook may later be called in a signal handler or after `vfork`.
pub fn resolve_all() {
    (0..NAMES.len()).for_each(|index| _ = address(index));
    // SAFETY: it has no preconditions. It clears the message about a function or a version that this libc lacks.
    unsafe { dlerror() };
}

fn address(index: usize) -> usize {
    if ADDRESSES[index].load(Relaxed) == 0 {
        ADDRESSES[index].store(look_up(NAMES[index]), Relaxed);
    }
    ADDRESSES[index].load(Relaxed)
}

/// `dlsym` gives the oldest version before glibc 2.36 and the newest since. `dlvsym` gives the right one, but passes
/// over another library that stands in for libc as we do. So it only corrects an answer that is libc's.
fn look_up(own_name: &str) -> usize {
    let name = own_name.strip_prefix(OLD_PREFIX).unwrap_or(own_name);
    // SAFETY: every name ends in a zero byte.
    let found = unsafe { dlsym(RTLD_NEXT, name.as_ptr().cast()) };
    let Some(&(_, revision)) = REVISED.iter().find(|(revised, _)| *revised == name) else { return found as usize };
    let versions = if name == own_name { [revision, FIRST_GLIBC] } else { [FIRST_GLIBC, revision] };
    // SAFETY: as above.
    let [wanted, other] = versions.map(|version| unsafe { dlvsym(RTLD_NEXT, name.as_ptr().cast(), version.as_ptr()) });
    (if found == other && !wanted.is_null() { wanted } else { found }) as usize
}
