//! What the scheduler says of one thread, read without disturbing it.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use protocol::arch::{PC, Registers, SP};

use crate::sys;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Statistics {
    /// Up to a tick behind while the thread runs.
    pub run_ns: u64,
    /// Ready, with no CPU free. It grows only when the thread gets one.
    pub queued_ns: u64,
    pub turns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocked {
    /// Missing in a page fault, or a stop in user code.
    pub call: Option<(i64, [u64; 6])>,
    pub registers: Registers,
}

pub struct Task {
    statistics: OftenRead,
    call: OftenRead,
}

/// Kernels can be built without them, and some sandboxes leave them out.
pub fn has_statistics() -> bool {
    let pid = std::process::id();
    Task::new(pid, pid).statistics().is_some_and(|statistics| statistics.turns > 0)
}

impl Task {
    pub fn new(pid: u32, tid: u32) -> Self {
        let file = |name| OftenRead { path: format!("/proc/{pid}/task/{tid}/{name}"), file: None };
        Self { statistics: file("schedstat"), call: file("syscall") }
    }

    /// While they stand, so does the thread's stack. Nothing once it has ended.
    pub fn statistics(&mut self) -> Option<Statistics> {
        self.statistics.parse(|line| {
            let mut numbers = line.split_whitespace().map(|word| word.parse().ok());
            Some(Statistics { run_ns: numbers.next()??, queued_ns: numbers.next()??, turns: numbers.next()?? })
        })
    }

    /// The inner `None` is a thread that is running, or ready to.
    pub fn blocked(&mut self) -> Option<Option<Blocked>> {
        self.call.parse(|line| if line.starts_with("running") { Some(None) } else { Blocked::parse(line).map(Some) })
    }
}

impl Blocked {
    fn parse(line: &str) -> Option<Self> {
        let (number, rest) = line.split_once(' ')?;
        let words = rest.split_whitespace().map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        let words: Vec<_> = words.collect::<Option<_>>()?;
        // A thread that has ended shows zeros.
        let (arguments, &[sp, pc]) = words.split_last_chunk().filter(|(_, place)| **place != [0, 0])?;
        let mut registers = Registers::default();
        registers.set(SP, Some(sp));
        registers.set(PC, Some(pc));
        Some(Self { call: number.parse().ok().zip(arguments.try_into().ok()), registers })
    }
}

/// A file of one line, which stays open while descriptors are plenty.
struct OftenRead {
    path: String,
    file: Option<File>,
}

impl OftenRead {
    fn parse<T>(&mut self, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let was_kept = self.file.is_some();
        let (file, mut line) = (self.file.take().or_else(|| File::open(&self.path).ok())?, [0; 256]);
        let len = file.read_at(&mut line, 0).ok()?;
        self.file =
            (was_kept || (file.as_raw_fd() as u64) < sys::limit(libc::RLIMIT_NOFILE).rlim_cur / 2).then_some(file);
        parse(str::from_utf8(&line[..len]).ok()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_faults_and_ended_threads_are_told_apart() {
        let call = Blocked::parse("202 0x10 0x80 0x0 0x0 0x0 0x0 0x7ff0 0x4010\n").unwrap();
        assert_eq!(call.call, Some((202, [0x10, 0x80, 0, 0, 0, 0])));
        assert_eq!((call.registers.sp(), call.registers.pc()), (0x7ff0, 0x4010));
        assert_eq!(Blocked::parse("-1 0x7ff0 0x4010\n").unwrap().call, None);
        assert_eq!(Blocked::parse("-1 0x0 0x0\n"), None);
    }
}
