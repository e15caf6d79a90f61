//! Taking one stack and sending it, whatever asked for that.

use protocol::record::{SampleHeader, kind};
use zerocopy::IntoBytes;

use super::miss::Miss;
use super::modules;
use super::python::PythonStack;
use super::stack::NativeStack;
use crate::channel::Channel;
use crate::guard::Guarded;
use crate::sys;

/// Threads are mostly named just after they start, so the name is looked at often at first, and then this seldom.
const SAMPLES_PER_NAME: u32 = 128;

/// A process that ends sooner than this is spared the cost of its ring's pages.
const SAMPLES_BEFORE_PREFAULT: u32 = 64;

/// The signal state of the code whose stack is taken.
pub struct SignalState {
    pub mask: u64,
    pub stack: libc::stack_t,
}

/// What the recorder knows of one thread's stack, so that only changes are sent. All zeros is a valid state.
/// Large arrays come last, as only their start is touched.
#[repr(C)]
pub struct Sampler {
    tid: u32,
    taken: u32,
    name: [u8; 16],
    native: NativeStack,
    python: PythonStack,
}

impl Sampler {
    pub fn reset(&mut self, tid: u32, stack_top: u64) {
        (self.tid, self.taken, self.name) = (tid, 0, [0; 16]);
        self.native.reset(stack_top);
        self.python.reset();
    }

    /// Sends the calling thread's native and interpreter stacks as a sample. The caller has put the time, the value and
    /// the registers in `header`, and has blocked every signal but faults, whose mask it restores afterwards.
    pub fn capture_stack(
        &mut self,
        channel: &Channel,
        mut header: SampleHeader,
        signals: &SignalState,
    ) -> Result<(), Miss> {
        if Guarded::would_release_signal(signals.mask) {
            return Err(Miss::Busy);
        }
        let (memory, signal_stack) = (&Guarded::new(signals.mask), &signals.stack);
        header.tid = self.tid;
        modules::describe_changes(channel, memory)?;
        let is_name_due = self.send_name(channel);
        if self.taken == SAMPLES_BEFORE_PREFAULT {
            channel.prefault();
        }
        header.flags |= self.python.read(channel, memory)?;
        if is_name_due {
            self.python.send_name(channel, memory, self.tid);
        }
        self.native.plan(memory, &mut header, signal_stack);
        let sent = self.send(channel, memory, header).or_else(|| {
            // The stack may be what does not fit. Its top and the Python frames are still worth having.
            self.native.plan_top_only(&mut header);
            self.send(channel, memory, header)
        });
        sent.ok_or(Miss::RingFull)
    }

    /// In the stack that was last sent.
    pub fn has_python_frames(&self) -> bool {
        !self.python.is_empty()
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

    /// Tells whether it was time to look at the name.
    fn send_name(&mut self, channel: &Channel) -> bool {
        self.taken = self.taken.wrapping_add(1);
        let is_due = self.taken.is_power_of_two() || self.taken.is_multiple_of(SAMPLES_PER_NAME);
        if is_due {
            let name = sys::thread_name();
            let len = name.iter().take_while(|&&byte| byte != 0).count();
            if name != self.name && channel.send(kind::THREAD_NAME, &[self.tid.as_bytes(), &name[..len]]).is_some() {
                self.name = name;
            }
        }
        is_due
    }
}
