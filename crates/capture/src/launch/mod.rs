//! Starting the program so that it behaves as if the shell had started it.
//!
//! The process that the user started becomes a thin *waiter*. It starts the recorder, which starts the program, and
//! both adopt orphans. The recorder is thus an ancestor of all that it profiles, which reading their memory needs.
//! It never reaps the program, so however the recorder ends, the waiter gets the program's own status.

mod executable;
mod inherited;
pub(crate) mod job;
pub(crate) mod signals;
mod title;
mod waiter;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{env, thread};

use profile::Exit;
use protocol::session::{self, other_preloads};

pub(crate) use executable::own_loader;
pub use executable::{find_program, obstacle};

use crate::process::procfs::Status;
use crate::{Error, Session, sys};

/// The recorder process, before it has started the program.
pub struct Recorder {
    waiter: UnixStream,
    waiter_pid: u32,
}

pub struct Program {
    pub pid: u32,
    pub waiter_pid: u32,
    /// The kernel's high-water mark of resident memory starts at that of the process which has forked.
    inherited_resident: u64,
}

/// The figures include the orphans that we have reaped, and the children that anyone has waited for.
#[derive(Clone, Copy)]
pub struct Ended {
    pub exit: Exit,
    pub cpu_ns: u64,
    /// Of the largest process, unless it was smaller than ourselves.
    pub peak_resident: Option<u64>,
}

/// Forks, and returns only in the recorder. Call it while the process has a single thread.
pub fn become_recorder() -> Result<Recorder, Error> {
    let (to_recorder, to_waiter) = UnixStream::pair().map_err(Error::Fork)?;
    let waiter_pid = std::process::id();
    signals::take_over();
    adopt_orphans();
    // SAFETY: with a single thread, the child may go on as usual.
    match sys::checked(unsafe { libc::fork() }).map_err(Error::Fork)? {
        0 => {
            adopt_orphans();
            // SAFETY: it reads the name. With one of its own, the recorder is spared by `killall coresample`.
            unsafe { libc::prctl(libc::PR_SET_NAME, c"csprof-recorder".as_ptr()) };
            Ok(Recorder { waiter: to_waiter, waiter_pid })
        }
        recorder => {
            drop(to_waiter);
            waiter::run(recorder, to_recorder)
        }
    }
}

fn adopt_orphans() {
    // SAFETY: it takes no pointers.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) };
}

impl Recorder {
    pub fn waiter_pid(&self) -> u32 {
        self.waiter_pid
    }

    /// Call it while the process has a single thread. `command` must not be empty.
    pub fn launch(self, command: &[OsString], mut agent: Option<(&mut Session, &Path)>) -> Result<Program, Error> {
        let failed = |cause: io::Error| {
            let advice = match cause.kind() {
                io::ErrorKind::NotFound => "its interpreter was not found; check its first line".to_owned(),
                io::ErrorKind::PermissionDenied => "it is not executable; check its mode and its mount".to_owned(),
                _ => cause.to_string(),
            };
            Error::Launch { program: command[0].to_string_lossy().into_owned(), cause: io::Error::other(advice) }
        };
        let variable = OsStr::from_bytes(session::VARIABLE.to_bytes());
        let value = match &mut agent {
            Some((session, _)) => Some(session.publish(std::process::id())?),
            // We are being recorded ourselves, and that agent's signals must not be taken for the tracer's.
            None => env::var_os(variable).map(|_| "traced".to_owned()),
        };
        if let Some(value) = value {
            let inherited = env::var_os("LD_PRELOAD").unwrap_or_default();
            let own = agent.as_ref().map(|(_, path)| path.as_os_str().as_bytes());
            let mut preloads: Vec<_> = other_preloads(inherited.as_bytes()).collect();
            // Behind an allocator that the user has preloaded, the agent would see no allocation.
            let leads = agent.as_ref().is_some_and(|(session, _)| session.samples_allocations());
            own.into_iter().for_each(|own| preloads.insert(if leads { 0 } else { preloads.len() }, own));
            // SAFETY: no other thread exists. Unlike `Command::env`, this keeps the order of the other variables.
            unsafe {
                env::set_var("LD_PRELOAD", OsStr::from_bytes(&preloads.join(&b':')));
                env::set_var(variable, value);
            }
        }

        title::imitate(command);
        let mut program = Command::new(&command[0]);
        let waiter = self.waiter.try_clone().map_err(failed)?;
        let before_exec = move || {
            // The child tells the waiter itself, in case the recorder is killed at this very moment.
            let _ = (&waiter).write_all(&std::process::id().to_ne_bytes());
            inherited::restore();
            Ok(())
        };
        signals::discard_pending();
        // SAFETY: the closure makes only system calls.
        let pid = unsafe { program.args(&command[1..]).pre_exec(before_exec) }.spawn().map_err(failed)?.id();
        drop(program);
        let inherited_resident =
            Status::of(std::process::id()).map_or(0, |status| u64::from(status.number("VmHWM")) << 10);
        agent.into_iter().for_each(|(session, _)| session.program = Some((pid, command.to_vec())));

        inherited::close_programs_files();
        sys::allow_all_descriptors();
        // Without this thread the connection closes, and the waiter passes signals on by itself.
        let relay = thread::Builder::new().name("signals".into()).spawn(move || signals::relay(self.waiter, pid));
        let _ = relay.inspect_err(|error| log::debug!("no thread to pass signals on: {error}"));
        Ok(Program { pid, waiter_pid: self.waiter_pid, inherited_resident })
    }
}

impl Program {
    /// Reaps orphans until the program ends.
    pub fn wait(&self) -> io::Result<Ended> {
        let mut mirror = job::Mirror::new(self.waiter_pid);
        let mut cpu_us = 0;
        loop {
            // SAFETY: the kernel writes one `siginfo_t`, whose fields are those of `SIGCHLD`, and one `rusage`.
            let (pid, code, status, usage) = unsafe {
                let mut usage: libc::rusage = std::mem::zeroed();
                let (any, options) = (libc::P_ALL, libc::WEXITED | libc::WSTOPPED | libc::WCONTINUED | libc::WNOWAIT);
                let peek = |info: *mut libc::siginfo_t| {
                    libc::syscall(libc::SYS_waitid, any, 0, info, options, &raw mut usage) as i32
                };
                let info: libc::siginfo_t = match sys::filled(peek) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    info => info?,
                };
                (info.si_pid(), info.si_code, info.si_status(), usage)
            };
            if [libc::CLD_STOPPED, libc::CLD_TRAPPED, libc::CLD_CONTINUED].contains(&code) {
                // It may have changed again since, and what is taken here is the newest change.
                if let Some(stop) = job::take_change(pid).filter(|_| pid as u32 == self.pid) {
                    mirror.show(stop);
                }
                continue;
            }
            cpu_us += [usage.ru_utime, usage.ru_stime].iter().map(|t| t.tv_sec * 1_000_000 + t.tv_usec).sum::<i64>();
            if pid as u32 == self.pid {
                mirror.show(None);
                let exit = if code == libc::CLD_EXITED { Exit::Code(status) } else { Exit::Signal(status) };
                let peak_resident =
                    Some((usage.ru_maxrss as u64) << 10).filter(|&bytes| bytes > self.inherited_resident);
                return Ok(Ended { exit, cpu_ns: cpu_us as u64 * 1000, peak_resident });
            }
            waiter::reap(pid);
        }
    }
}
