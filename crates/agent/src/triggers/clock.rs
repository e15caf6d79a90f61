//! Samples of CPU time, which are taken in the handler for the clocks' signals.

use core::sync::atomic::Ordering::Relaxed;

use libc::ucontext_t;
use protocol::record::{SampleHeader, kind, note};
use walk::{Memory, hash};
use zerocopy::IntoBytes;

use crate::channel::Channel;
use crate::guard::Guarded;
use crate::sampler::weights::{CpuTime, Interruption, Weights};
use crate::sampler::{Miss, SignalState};
use crate::sys::{self, bit, first_word};
use crate::thread::{self, Thread};
use crate::{arch, io_uring, process, timer};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    Perf,
    Timer,
}

/// Takes a sample if one is due. The handler must finish the wait that this returns.
#[must_use]
pub fn on_clock(thread: &Thread, clock: Clock, context: &ucontext_t) -> Option<CutWait> {
    let channel = process::channel()?;
    if channel.header.closed.load(Relaxed) == 0 {
        thread.weights.try_with(|weights| sample(thread, weights, channel, clock, context));
    } else {
        thread.timer.stop();
    }
    (clock == Clock::Timer && !thread.timer.skips_kernel()).then(|| CutWait::find(thread, channel, context))?
}

fn sample(thread: &Thread, weights: &mut Weights, channel: &Channel, clock: Clock, context: &ucontext_t) {
    let (registers, time_ns) = (arch::registers(context), sys::now_ns());
    let now = Interruption { time_ns, registers_hash: hash::bytes(0, registers.as_bytes()) };
    weights.follow(channel.header.current_period_ns.load(Relaxed), channel.header.tick_ns.load(Relaxed));
    let Some(weight) = weigh(weights, clock, now).filter(|_| channel.header.paused.load(Relaxed) == 0) else { return };
    let flags = match clock {
        Clock::Perf => SampleHeader::PERF_WEIGHT,
        Clock::Timer if thread.timer.skips_kernel() => SampleHeader::KERNEL_UNPLACED,
        Clock::Timer => 0,
    };
    let CpuTime { user_ns, kernel_ns } = weight;
    let page_faults = if channel.header.allocation_interval.load(Relaxed) == 0 { 0 } else { sys::page_faults() };
    let reads_clock = clock == Clock::Perf && weights.is_clock_due(time_ns);
    let clock_ns = reads_clock.then(thread::exact_time_ns).flatten().unwrap_or(0);
    let header =
        SampleHeader { time_ns, user_ns, kernel_ns, clock_ns, page_faults, registers, flags, ..Default::default() };
    let signals = SignalState { mask: first_word(&context.uc_sigmask), stack: context.uc_stack };
    match thread.sampler.try_with(|sampler| sampler.capture_stack(channel, header, &signals)) {
        Some(Ok(())) => weights.charge(time_ns, sys::now_ns()),
        Some(Err(Miss::Busy)) | None => weights.postpone(weight),
        Some(Err(Miss::RingFull)) => {
            channel.slot.lost_ns.fetch_add(weight.total_ns(), Relaxed);
            if !sys::process_exists(channel.header.recorder_pid.load(Relaxed)) {
                channel.header.closed.store(channel.slot.foreign_ids.load(Relaxed) ^ 1, Relaxed);
            }
        }
    }
}

fn weigh(weights: &mut Weights, clock: Clock, now: Interruption) -> Option<CpuTime> {
    let has_left_perf = timer::uses_fallback();
    if has_left_perf {
        weights.leave_perf();
    }
    match clock {
        Clock::Perf if has_left_perf => None,
        Clock::Perf => weights.on_perf(now),
        Clock::Timer => weights.on_tick(now, thread::ticked_time()?, thread::exact_time_ns),
    }
}

/// A wait in `io_uring_enter` that a timer has cut short.
pub struct CutWait {
    wait: io_uring::Wait,
    timeout_ns: Option<u64>,
}

impl CutWait {
    /// It also keeps the thread's timer from cutting another.
    fn find(thread: &Thread, channel: &Channel, context: &ucontext_t) -> Option<Self> {
        let mask = first_word(&context.uc_sigmask);
        let memory = || (!Guarded::would_release_signal(mask)).then(|| Guarded::new(mask));
        let wait = io_uring::Wait::ended_at(context, |address| memory()?.value(address))?;
        thread.timer.skip_kernel(channel.header);
        channel.send(kind::NOTE, &[note::IO_URING_WAITS.as_bytes()]);
        if !wait.can_resume() {
            channel.send(kind::NOTE, &[note::IO_URING_WAIT_CUT.as_bytes()]);
        }
        let timeout_ns = memory().and_then(|memory| wait.timeout_ns(&memory));
        Some(Self { wait, timeout_ns })
    }

    /// The program's handlers may run meanwhile, and need not return, so the caller must hold nothing.
    pub fn resume(self, context: &mut ucontext_t) {
        self.wait.resume(self.timeout_ns, first_word(&context.uc_sigmask) | bit(timer::signal()), context);
    }
}
