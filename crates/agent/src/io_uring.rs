//! Finishing a wait in `io_uring_enter` that our timer has cut short.
//!
//! A CPU timer's signal is raised by task work, which other system calls leave until they return. This one runs it
//! before it waits, finds the signal pending, and gives up. Rings are mostly set up by raw calls, so nothing tells us
//! of one until that has happened.

use core::ffi::c_int;

use libc::ucontext_t;
use walk::Memory;
use zerocopy::{FromBytes, IntoBytes};

use crate::arch::FinishedCall;
use crate::text::{decimal, join};
use crate::{arch, sys};

const GET_EVENTS: u32 = 1;
const EXTENDED_ARGUMENT: u32 = 1 << 3;
const REGISTERED_RING: u32 = 1 << 4;
const ABSOLUTE_TIMEOUT: u32 = 1 << 5;
const REGISTERED_ARGUMENT: u32 = 1 << 6;
/// With room for flags that are yet to come.
const FLAGS_BELOW: u32 = 1 << 12;
const MAX_COMPLETIONS: u32 = 1 << 16;
const MAX_REGISTERED_RINGS: u32 = 16;
/// The wait may have been over anyway, by a timeout or by one of the program's signals, which its result does not
/// tell. So it is never resumed for longer than this.
const LONGEST_NS: u64 = 1_000_000_000;
/// For a wait whose own timeout we cannot work out.
const CAUTIOUS_NS: u64 = 10_000_000;

/// `io_uring_getevents_arg`
#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
struct Argument {
    mask: u64,
    mask_bytes: u32,
    batching_us: u32,
    timeout: u64,
}

pub struct Wait {
    /// Missing if the registers no longer tell, and there are several that it may be.
    ring: Option<u32>,
    completions: u32,
    flags: u32,
    argument: u64,
    has_failed: bool,
}

impl Wait {
    /// The wait from which the interrupted code has just returned, as far as its registers tell.
    /// `read` gives the code at an address.
    pub fn ended_at(context: &ucontext_t, read: impl FnOnce(u64) -> Option<u32>) -> Option<Self> {
        let FinishedCall { first_argument, other_arguments, result } =
            arch::finished_call(context, libc::SYS_io_uring_enter, read)?;
        let [submissions, completions, flags, ..] = other_arguments.map(|argument| argument as u32);
        let (ring, by_index) = (first_argument.map(|ring| ring as u32), flags & REGISTERED_RING != 0);
        // A call that has submitted anything returns that number, however its wait ends.
        let has_failed = submissions == 0 && result == -i64::from(libc::EINTR);
        // A lone completion was there if the result is 0. An `lseek` that asks for its position looks just so.
        let was_whole = (submissions, completions, result) == (0, 1, 0);
        let is_wait = (has_failed || (result == i64::from(submissions) && !was_whole))
            && (1..=MAX_COMPLETIONS).contains(&completions)
            && flags & GET_EVENTS != 0
            && flags < FLAGS_BELOW
            && ring.is_none_or(|ring| if by_index { is_registered(ring) } else { is_ring(ring) });
        let ring = || ring.or_else(|| if by_index { only_registered_ring() } else { only_ring() });
        is_wait.then(|| Self { ring: ring(), completions, flags, argument: other_arguments[3], has_failed })
    }

    pub fn can_resume(&self) -> bool {
        self.ring.is_some()
    }

    /// How long the program was prepared to wait, if we can tell.
    pub fn timeout_ns(&self, memory: &impl Memory) -> Option<u64> {
        if self.flags & EXTENDED_ARGUMENT == 0 {
            return Some(u64::MAX);
        }
        let is_plain = self.flags & (ABSOLUTE_TIMEOUT | REGISTERED_ARGUMENT) == 0;
        let argument =
            memory.value::<Argument>(self.argument).filter(|argument| is_plain && argument.batching_us == 0)?;
        if argument.timeout == 0 {
            return Some(u64::MAX);
        }
        let [seconds, nanoseconds]: [u64; 2] = memory.value(argument.timeout)?;
        Some(seconds.saturating_mul(1_000_000_000).saturating_add(nanoseconds))
    }

    /// Waits for the same number of completions under `mask`, and submits nothing. It needs Linux 5.11.
    pub fn resume(&self, programs_timeout_ns: Option<u64>, mask: u64, context: &mut ucontext_t) {
        let Some(ring) = self.ring else { return };
        let timeout_ns = programs_timeout_ns.unwrap_or(CAUTIOUS_NS).min(LONGEST_NS);
        let timeout = sys::timespec(timeout_ns);
        let argument = Argument {
            mask: &raw const mask as u64,
            mask_bytes: 8,
            batching_us: 0,
            timeout: &raw const timeout as u64,
        };
        let flags = GET_EVENTS | EXTENDED_ARGUMENT | self.flags & REGISTERED_RING;
        let [ring, completions, flags] = [ring, self.completions, flags].map(|value| value as usize);
        let arguments = [ring, 0, completions, flags, &raw const argument as usize, size_of::<Argument>()];
        // SAFETY: the kernel reads the argument, its mask and its timeout.
        let result = unsafe { arch::syscall(libc::SYS_io_uring_enter, arguments) } as c_int;
        let is_programs_timeout = result == -libc::ETIME && programs_timeout_ns == Some(timeout_ns);
        if self.has_failed && (result == 0 || is_programs_timeout) {
            arch::set_call_result(context, result.into());
        }
    }
}

/// Other calls leave such numbers in their registers by chance, so the kernel is asked.
fn is_registered(index: u32) -> bool {
    let arguments = [index as usize, 0, 0, REGISTERED_RING as usize, 0, 0];
    // SAFETY: it takes no pointers, and neither submits nor waits.
    index < MAX_REGISTERED_RINGS && unsafe { arch::syscall(libc::SYS_io_uring_enter, arguments) } == 0
}

/// The descriptor of the process's ring, if it has no other. Listing them would take a descriptor, so each is tried.
fn only_ring() -> Option<u32> {
    /// They are given out from the lowest on, so the search ends after this many in a row that are closed.
    const GAP: u32 = 256;
    let (mut only, mut end) = (None, GAP);
    for descriptor in 0.. {
        if descriptor == end {
            break;
        } else if sys::is_open(descriptor) {
            end = descriptor + 1 + GAP;
            if is_ring(descriptor) && only.replace(descriptor).is_some() {
                return None;
            }
        }
    }
    only
}

/// The same among those that the thread has registered.
fn only_registered_ring() -> Option<u32> {
    let mut rings = (0..MAX_REGISTERED_RINGS).filter(|&index| is_registered(index));
    rings.next().filter(|_| rings.next().is_none())
}

fn is_ring(descriptor: u32) -> bool {
    let (mut path, mut target) = ([0; 40], [0; 32]);
    let path = join(&mut path, &[b"/proc/thread-self/fd/", decimal(descriptor, &mut [0; 10])]);
    path.and_then(|path| sys::read_link(path, &mut target)) == Some(b"anon_inode:[io_uring]")
}
