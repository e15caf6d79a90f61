//! One thread that an agent samples: its perf event, and what its samples add up to.

use protocol::record::SampleHeader;

use super::Context;
use super::aliasing::{Reading, Window};
use super::diagnosis::Heard;
use crate::perf::ThreadClock;
use crate::sys;

#[derive(Default)]
pub struct SampledThread {
    /// Without one, it stays on its timer.
    pub clock: Option<ThreadClock>,
    pub heard: Heard,
    pub window: Window,
}

impl SampledThread {
    /// Turns a sample's weight into time, and counts it.
    pub fn weigh(&mut self, context: &mut Context, header: &mut SampleHeader) {
        if let Some(clock) = self.clock.as_mut().filter(|_| header.flags & SampleHeader::PERF_WEIGHT != 0) {
            header.user_ns = clock.weigh(header.user_ns);
        }
        let recorded_ns = self.heard.recorded_ns.saturating_add(header.user_ns).saturating_add(header.kernel_ns);
        self.heard = Heard { recorded_ns, is_recent: true };
        self.window.add(header.user_ns, header.kernel_ns);
        if header.clock_ns != 0 && !context.signals_may_overlap() {
            let (now, tick_ns) = (Reading { clock_ns: header.clock_ns, time_ns: header.time_ns }, sys::tick_ns());
            context.aliasing.read_clock(&mut self.window, now, tick_ns, tick_ns.max(context.period_ns));
        }
    }
}
