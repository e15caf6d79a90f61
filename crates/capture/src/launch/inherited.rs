//! What the program would have inherited from our parent, had we not stood in between.

use std::ffi::c_int;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::ptr;
use std::sync::OnceLock;

use crate::sys;

/// Rust's runtime changes the first, and we change the second.
const CHANGED_SIGNALS: [c_int; 2] = [libc::SIGPIPE, libc::SIGCHLD];

struct Inherited {
    mask: libc::sigset_t,
    ignored: [bool; 2],
    /// Rust's runtime opens `/dev/null` in place of a standard stream that is closed.
    closed: [bool; 3],
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_RUNTIME: extern "C" fn() = remember;

extern "C" fn remember() {
    // SAFETY: each call only fills in one structure, or asks about a descriptor.
    unsafe {
        let action = |signal| sys::filled(|old| libc::sigaction(signal, ptr::null(), old));
        let ignored = CHANGED_SIGNALS.map(|signal| action(signal).is_ok_and(|old| old.sa_sigaction == libc::SIG_IGN));
        let closed = [0, 1, 2].map(|stream| libc::fcntl(stream, libc::F_GETFD) == -1);
        if let Ok(mask) = sys::filled(|old| libc::sigprocmask(libc::SIG_BLOCK, ptr::null(), old)) {
            INHERITED.get_or_init(|| Inherited { mask, ignored, closed });
        }
        // While it is ignored, the kernel discards the status of every child of ours.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
    }
}

/// For the child, between `fork` and `exec`.
pub fn restore() {
    let Some(inherited) = INHERITED.get() else { return };
    // SAFETY: nothing in this process uses the streams or these signals any more.
    unsafe {
        for (signal, ignored) in CHANGED_SIGNALS.into_iter().zip(inherited.ignored) {
            libc::signal(signal, if ignored { libc::SIG_IGN } else { libc::SIG_DFL });
        }
        for (stream, _) in (0..).zip(inherited.closed).filter(|&(_, closed)| closed) {
            libc::close(stream);
        }
        libc::sigprocmask(libc::SIG_SETMASK, &inherited.mask, ptr::null_mut());
    }
}

/// Lets go of every inherited file but standard error, so that a pipe closes when the program closes it.
pub fn close_programs_files() {
    let (Ok(null), Ok(entries)) =
        (File::options().read(true).write(true).open("/dev/null"), fs::read_dir("/proc/self/fd"))
    else {
        return;
    };
    let descriptors: Vec<c_int> =
        entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in descriptors.into_iter().filter(|&descriptor| descriptor != libc::STDERR_FILENO) {
        // SAFETY: our own descriptors all close on `exec`, so nothing in this process owns the others.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::dup2(null.as_raw_fd(), descriptor);
            }
        }
    }
}
