//! Taking one sample: its weight, the interpreter's frames, and the native stack.

mod clocks;
mod modules;
mod pypy;
mod python;
mod stack;

use core::sync::atomic::Ordering::Relaxed;

use libc::ucontext_t;
use walk::record::{SampleHeader, ThreadPlace, kind};
use zerocopy::IntoBytes;

pub use clocks::Trigger;
use clocks::{Clocks, Weight};
use python::PythonStack;
use stack::NativeStack;

use crate::channel::Channel;
use crate::guard::Guarded;
use crate::{arch, process, sys};

/// Threads are mostly named just after they start, so the name is looked at often at first, and then this seldom.
const SAMPLES_PER_NAME: u32 = 128;

/// A process that ends sooner than this is spared the cost of its ring's pages.
const SAMPLES_BEFORE_PREFAULT: u32 = 64;

/// One thread's sampling state. All zeros is a valid one. Large arrays come last, as only their start is touched.
#[repr(C)]
pub struct Sampler {
    tid: u32,
    taken: u32,
    name: [u8; 16],
    clocks: Clocks,
    native: NativeStack,
    python: PythonStack,
}

/// Why a signal gave no sample.
enum Miss {
    /// Another thread is describing new modules, which must reach the recorder first.
    Busy,
    RingFull,
}

impl Sampler {
    pub fn start(&mut self, channel: Option<&Channel>, tid: u32, stack_top: u64) {
        (self.tid, self.taken, self.name) = (tid, 0, [0; 16]);
        self.native.reset(stack_top);
        self.python.reset();
        let place = ThreadPlace { tid: tid.into(), pthread: sys::pthread(), stack_top };
        channel.and_then(|channel| channel.send(kind::THREAD_PLACE, &[place.as_bytes()]));
        self.clocks = channel.map_or_else(Clocks::default, |channel| Clocks::start(channel.header, tid));
    }

    pub fn stop(&mut self) {
        self.clocks.stop();
    }

    pub fn stack_top(&self) -> u64 {
        self.native.top()
    }

    /// `mask` is the real mask of the interrupted code.
    pub fn on_signal(&mut self, trigger: Trigger, context: &ucontext_t, mask: u64) {
        let Some(channel) = process::channel().filter(|channel| channel.header.closed.load(Relaxed) == 0) else {
            return self.stop();
        };
        let (registers, time_ns) = (arch::registers(context), sys::now_ns());
        let Some(weight) = self.clocks.weigh(trigger, &registers, time_ns) else { return };
        if channel.header.paused.load(Relaxed) != 0 {
            return;
        }
        if Guarded::would_release_signal(mask) {
            return self.clocks.postpone(weight);
        }
        let Weight { user_ns, kernel_ns, flags } = weight;
        let header =
            SampleHeader { time_ns, user_ns, kernel_ns, registers, tid: self.tid, flags, ..Default::default() };
        match self.take(channel, &Guarded::new(mask), header, &context.uc_stack) {
            Ok(()) => self.clocks.charge(time_ns, sys::now_ns()),
            Err(Miss::Busy) => self.clocks.postpone(weight),
            Err(Miss::RingFull) => {
                channel.slot.lost_ns.fetch_add(user_ns + kernel_ns, Relaxed);
                if !sys::process_exists(channel.header.recorder_pid.load(Relaxed)) {
                    channel.header.closed.store(channel.slot.foreign_ids.load(Relaxed) ^ 1, Relaxed);
                }
            }
        }
    }

    fn take(
        &mut self,
        channel: &Channel,
        memory: &Guarded,
        mut header: SampleHeader,
        signal_stack: &libc::stack_t,
    ) -> Result<(), Miss> {
        modules::describe_changes(channel, memory)?;
        self.send_name(channel);
        if self.taken == SAMPLES_BEFORE_PREFAULT {
            channel.prefault();
        }
        header.flags |= self.python.read(channel, memory)?;
        self.native.plan(memory, &mut header, signal_stack);
        let sent = self.send(channel, memory, header).or_else(|| {
            // The stack may be what does not fit. Its top and the Python frames are still worth having.
            self.native.plan_top_only(&mut header);
            self.send(channel, memory, header)
        });
        sent.ok_or(Miss::RingFull)
    }

    fn send(&mut self, channel: &Channel, memory: &Guarded, mut header: SampleHeader) -> Option<()> {
        let (kept, entries) = self.python.changes();
        let spans = self.native.changes();
        (header.entries_kept, header.entries_new) = (kept as u32, entries.len() as u32);
        header.span_count = spans.len() as u64;
        let parts = [header.as_bytes(), entries.as_bytes(), spans.as_bytes()];
        channel.send_with(kind::SAMPLE, &parts, memory, [&header.top].into_iter().chain(spans).copied()).ok()?;
        self.python.sent(kept);
        Some(())
    }

    fn send_name(&mut self, channel: &Channel) {
        self.taken = self.taken.wrapping_add(1);
        if self.taken.is_power_of_two() || self.taken.is_multiple_of(SAMPLES_PER_NAME) {
            let name = sys::thread_name();
            let len = name.iter().take_while(|&&byte| byte != 0).count();
            if name != self.name && channel.send(kind::THREAD_NAME, &[self.tid.as_bytes(), &name[..len]]).is_some() {
                self.name = name;
            }
        }
    }
}

/// Tells the recorder what is loaded without waiting for a sample, so that it knows the interpreter by the first one.
pub fn describe_modules() {
    if let Some(channel) = process::channel() {
        let mask = sys::change_mask(libc::SIG_SETMASK, !0);
        let _ = modules::describe_changes(channel, &Guarded::new(!0));
        sys::change_mask(libc::SIG_SETMASK, mask);
    }
}

/// A child has a new ring, whose reader knows nothing yet.
pub fn after_fork() {
    modules::after_fork();
    python::after_fork();
}
