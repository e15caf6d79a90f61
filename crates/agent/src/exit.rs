//! The end of a process, where no signal can be handled. The process notes when it begins to exit, and the parent that
//! reaps it passes on the kernel's count of its CPU time.

use core::ffi::{c_int, c_void};
use core::ptr;
use core::sync::atomic::Ordering::{Relaxed, Release};

use libc::{id_t, idtype_t, pid_t, rusage, siginfo_t};
use protocol::record::{Reaping, kind};
use zerocopy::IntoBytes;

use crate::{libc_next, process, sys};

unsafe extern "C" {
    fn __cxa_atexit(function: extern "C" fn(*mut c_void), argument: *mut c_void, library: *mut c_void) -> c_int;
}

/// The first handler to be registered runs last, after the libraries' destructors.
pub fn prepare() {
    // SAFETY: the function lives as long as the process, and belongs to no library that could be unloaded.
    unsafe { __cxa_atexit(note_exit, ptr::null_mut(), ptr::null_mut()) };
}

/// It makes no system call, since a seccomp filter may allow none but the exit. So a child of `vfork` writes into its
/// parent's slot, which the parent's own exit corrects.
extern "C" fn note_exit(_: *mut c_void) {
    if let Some(channel) = process::has_joined().then(process::channel).flatten() {
        channel.slot.exit_time_ns.store(sys::now_ns(), Release);
    }
}

/// Call it after a wait. `pid` is 0 for a child that libc has started for itself.
pub fn report_reaped(pid: pid_t) {
    sys::keeping_errno(|| {
        let channel = process::channel().filter(|it| it.header.closed.load(Relaxed) == 0 && process::is_own())?;
        let reaping = Reaping { time_ns: sys::now_ns(), children_ns: sys::children_cpu_ns()?, pid: pid as u64 };
        channel.send(kind::REAPING, &[reaping.as_bytes()])
    });
}

macro_rules! exits {
    ($($name:ident),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(status: c_int) {
            note_exit(ptr::null_mut());
            // SAFETY: the program's own argument. It does not return.
            unsafe { libc_next::$name(status) };
        }
    )*};
}

exits!(_exit, _Exit);

macro_rules! waits {
    ($(fn $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> pid_t {
            // SAFETY: the program's own arguments.
            let pid = unsafe { libc_next::$name($($argument),*) };
            if pid > 0 {
                report_reaped(pid);
            }
            pid
        }
    )*};
}

waits! {
    fn wait(status: *mut c_int);
    fn waitpid(pid: pid_t, status: *mut c_int, options: c_int);
    fn wait3(status: *mut c_int, options: c_int, usage: *mut rusage);
    fn wait4(pid: pid_t, status: *mut c_int, options: c_int, usage: *mut rusage);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn waitid(kind: idtype_t, id: id_t, info: *mut siginfo_t, options: c_int) -> c_int {
    // SAFETY: the program's own arguments. After a success, the kernel has filled in `info` unless that is null.
    unsafe {
        let result = libc_next::waitid(kind, id, info, options);
        if result == 0
            && let Some(info) = info.as_ref().filter(|info| info.si_pid() > 0)
        {
            report_reaped(info.si_pid());
        }
        result
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pclose(stream: *mut libc::FILE) -> c_int {
    // SAFETY: the program's own argument.
    let status = unsafe { libc_next::pclose(stream) };
    report_reaped(0);
    status
}
