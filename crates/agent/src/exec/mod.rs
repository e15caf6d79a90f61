//! Following the program into the programs that it starts.
//!
//! Two environment variables carry the agent. Each hook looks at the new executable, and then makes sure that they are
//! there if it can load the agent, even in an emptied environment, and that they are not if it cannot.

mod environment;
mod executable;

use core::ffi::{CStr, c_char, c_int, c_void};

use libc::pid_t;

use environment::Verdict;
use executable::Executable;

use crate::libc_next::{self, Strings};
use crate::signals::{self, with_programs_mask, with_programs_view};
use crate::{exit, process};

unsafe extern "C" {
    static environ: Strings;
}

/// # Safety
/// `text` must be null or a C string that outlives the call that it was passed to.
unsafe fn text<'a>(text: *const c_char) -> &'a CStr {
    // SAFETY: the caller vouches for it.
    unsafe { text.as_ref().map_or(c"", |start| CStr::from_ptr(start)) }
}

/// # Safety
/// `given` must be null or a valid environment.
unsafe fn start(executable: Executable, given: Strings, call: impl FnOnce(Strings) -> c_int) -> c_int {
    // SAFETY: the caller vouches for it.
    unsafe {
        environment::with_agent(environment::judge(executable, given).0, given, |new| with_programs_view(|| call(new)))
    }
}

/// # Safety
/// As for [`start`].
unsafe fn replace(executable: Executable, given: Strings, exec: impl FnOnce(Strings) -> c_int) -> c_int {
    // SAFETY: the caller vouches for it.
    let (verdict, obstacle) = unsafe { environment::judge(executable, given) };
    let call = |new| with_programs_view(|| signals::around_exec(verdict != Verdict::Omit, || exec(new)));
    // SAFETY: as above.
    let start = || unsafe { environment::with_agent(verdict, given, call) };
    match (process::current(), obstacle) {
        (Some(process), Some(obstacle)) => process.leaving(obstacle, start),
        (Some(process), None) => process.passing_on(start),
        (None, _) => start(),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execve(path: *const c_char, arguments: Strings, given: Strings) -> c_int {
    // SAFETY: the program's own arguments.
    unsafe { replace(Executable::path(text(path)), given, |new| libc_next::execve(path, arguments, new)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvpe(name: *const c_char, arguments: Strings, given: Strings) -> c_int {
    // SAFETY: the program's own arguments.
    unsafe { replace(Executable::Search(text(name)), given, |new| libc_next::execvpe(name, arguments, new)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn execv(path: *const c_char, arguments: Strings) -> c_int {
    // SAFETY: the program's own arguments and environment.
    unsafe { execve(path, arguments, environ) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn execvp(name: *const c_char, arguments: Strings) -> c_int {
    // SAFETY: the program's own arguments and environment.
    unsafe { execvpe(name, arguments, environ) }
}

/// `execle`, whose environment follows the end of the arguments.
pub unsafe extern "C" fn exec_list_then_environment(path: *const c_char, list: Strings) -> c_int {
    // SAFETY: the program's own arguments.
    unsafe { execve(path, list, list.add(environment::strings(list).len() + 1).read().cast()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fexecve(file: c_int, arguments: Strings, given: Strings) -> c_int {
    // SAFETY: the program's own arguments.
    unsafe { replace(Executable::At(file, c""), given, |new| libc_next::fexecve(file, arguments, new)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execveat(
    at: c_int,
    path: *const c_char,
    arguments: Strings,
    given: Strings,
    flags: c_int,
) -> c_int {
    // SAFETY: the program's own arguments.
    unsafe {
        replace(Executable::At(at, text(path)), given, |new| libc_next::execveat(at, path, arguments, new, flags))
    }
}

macro_rules! spawns {
    ($($name:ident => $executable:path),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            pid: *mut pid_t,
            path: *const c_char,
            actions: *const c_void,
            attributes: *const c_void,
            arguments: Strings,
            given: Strings,
        ) -> c_int {
            // SAFETY: the program's own arguments.
            unsafe {
                let spawn = |new| libc_next::$name(pid, path, actions, attributes, arguments, new);
                start($executable(text(path)), given, spawn)
            }
        }
    )*};
}

spawns!(posix_spawn => Executable::path, posix_spawnp => Executable::Search);
spawns!(coresample_old_posix_spawn => Executable::path, coresample_old_posix_spawnp => Executable::Search);

#[unsafe(no_mangle)]
unsafe extern "C" fn system(command: *const c_char) -> c_int {
    // SAFETY: the program's own argument and environment.
    let status = unsafe {
        environment::with_shell_command(command, environ, |new| with_programs_mask(|| libc_next::system(new)))
    };
    exit::report_reaped(0);
    status
}

#[unsafe(no_mangle)]
unsafe extern "C" fn popen(command: *const c_char, mode: *const c_char) -> *mut libc::FILE {
    // SAFETY: the program's own arguments and environment.
    unsafe {
        environment::with_shell_command(command, environ, |new| with_programs_view(|| libc_next::popen(new, mode)))
    }
}

crate::arch::exec_with_list!(execl => execv, execlp => execvp, execle => exec_list_then_environment);
