//! Perf events as clocks. Each counts one thread's CPU time and signals it, but only when that finds it in user code:
//! such a signal cannot interrupt a system call. The recorder owns them, so the program has no descriptor of ours.

use std::ffi::c_int;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::{fs, io};

use perf_event_open_sys::bindings as perf;
use perf_event_open_sys::{ioctls, perf_event_open};
use walk::hash;

use crate::sys::{self, checked};

const F_SETSIG: c_int = 10;
const F_SETOWN_EX: c_int = 15;
const F_OWNER_TID: c_int = 0;
/// A period is drawn anew after this many samples. That restarts the countdown, so it is not done often.
const SAMPLES_PER_PERIOD: u32 = 256;
/// Periods are drawn from this share of the wanted one. Work whose own period is a round number then drifts through
/// the sampling phase within a few dozen samples, and no other period stays in step for long.
const PERIOD_SHARE: std::ops::Range<f64> = 0.965..0.99;

pub(crate) struct ThreadClock {
    event: OwnedFd,
    /// The period in which weights come.
    nominal_ns: u64,
    /// The one that is wanted, and the one that was drawn from that.
    wanted_ns: u64,
    period_ns: u64,
    /// Since it was drawn.
    samples: u32,
    /// Time that was counted before the countdown was restarted.
    owed_ns: u64,
}

impl ThreadClock {
    /// It stands still until it is set running.
    pub fn open(tid: u32, nominal_ns: u64, wanted_ns: u64, signal: c_int) -> io::Result<Self> {
        let period_ns = draw_period(wanted_ns);
        let event = open(tid, period_ns)?;
        let (descriptor, owner) = (event.as_raw_fd(), [F_OWNER_TID, tid as c_int]);
        // SAFETY: the descriptor is open, and only the second call takes a pointer, to the two numbers that it reads.
        unsafe {
            checked(libc::fcntl(descriptor, F_SETSIG, signal))?;
            checked(libc::fcntl(descriptor, F_SETOWN_EX, owner.as_ptr()))?;
            checked(libc::fcntl(descriptor, libc::F_SETFL, libc::O_ASYNC))?;
        }
        Ok(Self { event, nominal_ns, wanted_ns, period_ns, samples: 0, owed_ns: 0 })
    }

    pub fn set_running(&mut self, is_running: bool) {
        let switch = if is_running { ioctls::ENABLE } else { ioctls::DISABLE };
        // SAFETY: the descriptor is open, and it takes no pointers.
        unsafe { switch(self.event.as_raw_fd(), 0) };
    }

    pub fn period_ns(&self) -> u64 {
        self.period_ns
    }

    pub fn descriptor(&self) -> u64 {
        self.event.as_raw_fd() as u64
    }

    /// Turns a weight in nominal periods into time.
    pub fn weigh(&mut self, nominal_weight_ns: u64) -> u64 {
        let weight_ns = (nominal_weight_ns as f64 * self.period_ns as f64 / self.nominal_ns as f64) as u64;
        self.samples += 1;
        let weight_ns = weight_ns.saturating_add(std::mem::take(&mut self.owed_ns));
        if self.samples >= SAMPLES_PER_PERIOD {
            self.redraw(self.wanted_ns);
        }
        weight_ns
    }

    /// Call it when all its samples have been weighed. A longer period waits for a sample, or a thread that seldom runs
    /// might never finish a countdown.
    pub fn follow(&mut self, wanted_ns: u64) {
        if wanted_ns < self.wanted_ns || (wanted_ns > self.wanted_ns && self.samples > 0) {
            // On average, half of the old countdown has passed.
            self.owed_ns += if self.samples > 0 { self.period_ns.min(wanted_ns) / 2 } else { 0 };
            self.redraw(wanted_ns);
        }
    }

    fn redraw(&mut self, wanted_ns: u64) {
        let period_ns = draw_period(wanted_ns);
        // SAFETY: the descriptor is open, and the kernel reads one number.
        if unsafe { libc::ioctl(self.event.as_raw_fd(), perf::PERIOD.into(), &period_ns) } == 0 {
            self.period_ns = period_ns;
        }
        (self.wanted_ns, self.samples) = (wanted_ns, 0);
    }
}

fn draw_period(wanted_ns: u64) -> u64 {
    let draw = hash::mix(hash::mix(sys::now_ns(), wanted_ns), 0) as f64 / u64::MAX as f64;
    (wanted_ns as f64 * (PERIOD_SHARE.start + draw * (PERIOD_SHARE.end - PERIOD_SHARE.start))) as u64
}

fn open(tid: u32, period_ns: u64) -> io::Result<OwnedFd> {
    let mut attributes = perf::perf_event_attr::default();
    attributes.size = size_of_val(&attributes) as u32;
    attributes.type_ = perf::PERF_TYPE_SOFTWARE;
    attributes.config = perf::PERF_COUNT_SW_TASK_CLOCK.into();
    attributes.sample_period = period_ns;
    attributes.set_disabled(1);
    attributes.set_exclude_kernel(1);
    attributes.set_exclude_hv(1);
    let mut open = |remove_on_exec| {
        attributes.set_remove_on_exec(remove_on_exec);
        // SAFETY: it reads the attributes, and returns a new descriptor that nothing else owns.
        unsafe {
            let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
            checked(perf_event_open(&mut attributes, tid as i32, -1, -1, flags))
                .map(|event| OwnedFd::from_raw_fd(event))
        }
    };
    // Kernels before 5.13 refuse the flag. There the signal may reach a program without the agent, which ignores it.
    open(1).or_else(|error| if error.raw_os_error() == Some(libc::EINVAL) { open(0) } else { Err(error) })
}

/// Why perf events cannot be used here, as a phrase; or nothing if they can.
pub fn denial() -> Option<String> {
    let is_filtered = sys::is_filtered();
    let paranoia =
        fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").ok().and_then(|n| n.trim().parse::<i32>().ok());
    // The first event on an idle machine takes the kernel many milliseconds to set up, and would delay the start.
    // It checks permission before it looks for the thread, so asking for one that cannot exist answers at once.
    let probe =
        || open(i32::MAX as u32, 1_000_000).err().and_then(|error| error.raw_os_error()).filter(|&e| e != libc::ESRCH);
    let error = if is_filtered { sys::in_child(probe) } else { probe() }?;
    Some(match paranoia {
        Some(level @ 3..) => format!("kernel.perf_event_paranoid is {level}, and must be 2 or less"),
        _ if is_filtered => "a seccomp filter denies them, as containers do by default".to_owned(),
        None => "this kernel does not have them".to_owned(),
        Some(_) => format!("the kernel answers: {}", io::Error::from_raw_os_error(error)),
    })
}
