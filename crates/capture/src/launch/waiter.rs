//! The process that the user started. It passes signals on, and ends as the program ended once the recorder is done.

use std::ffi::c_int;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use super::{inherited, job, signals};

pub fn run(recorder: libc::pid_t, mut connection: UnixStream) -> ! {
    let mut pid = [0; 4];
    let program = connection.read_exact(&mut pid).ok().map(|()| u32::from_ne_bytes(pid));
    inherited::close_programs_files();
    let (mut recorder_status, mut program_status) = (None, None);
    loop {
        while let Some((pid, status)) = next_change(-1, libc::WUNTRACED) {
            let is_program = Some(pid as u32) == program;
            if libc::WIFSTOPPED(status) {
                // With the recorder gone, only the shell would continue us, and so we follow only the terminal's stops.
                if is_program && libc::WSTOPSIG(status) != libc::SIGSTOP {
                    job::stop_like(pid as u32, libc::WSTOPSIG(status));
                }
            } else if pid == recorder {
                recorder_status = Some(status);
            } else if is_program {
                program_status = Some(status);
            }
        }
        match (recorder_status, program_status) {
            (Some(recorder_status), Some(status)) => {
                if libc::WIFSIGNALED(recorder_status) {
                    let signal = libc::WTERMSIG(recorder_status);
                    let _ = writeln!(
                        io::stderr(),
                        "coresample: the recorder was killed by signal {signal}; \
                         `coresample report` shows the run up to that point"
                    );
                }
                end_as(status)
            }
            // The program never started, and the recorder has said why.
            (Some(status), None) if !program.is_some_and(is_child) => end_as(status),
            _ => {}
        }
        let received = signals::wait_for_any().filter(|received| !received.is_about_us());
        let (Some(received), Some(program)) = (received, program) else { continue };
        if received.sender == recorder {
            job::follow(program, received);
        } else if !signals::ask_recorder(&connection, received) && !received.is_from_terminal() {
            received.pass_to(program);
        }
    }
}

/// Reaps a child that has ended.
pub fn reap(pid: libc::pid_t) {
    next_change(pid, 0);
}

fn next_change(pid: libc::pid_t, options: c_int) -> Option<(libc::pid_t, c_int)> {
    let mut status = 0;
    // SAFETY: it writes one number.
    let reaped = unsafe { libc::waitpid(pid, &mut status, libc::WNOHANG | options) };
    (reaped > 0).then_some((reaped, status))
}

fn is_child(pid: u32) -> bool {
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: it writes one `siginfo_t`.
    unsafe { crate::sys::filled(|info| libc::waitid(libc::P_PID, pid, info, options)) }.is_ok()
}

fn end_as(status: c_int) -> ! {
    if libc::WIFSIGNALED(status) {
        signals::die_of(libc::WTERMSIG(status));
        // The first process of a container cannot die of its own signal.
        std::process::exit(128 + libc::WTERMSIG(status));
    }
    std::process::exit(libc::WEXITSTATUS(status))
}
