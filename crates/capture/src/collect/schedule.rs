//! When sampling starts and stops by itself.

use std::time::Duration;

#[derive(Clone, Copy, Default)]
pub struct Schedule {
    /// Sampling starts only when it is asked to.
    pub is_paused: bool,
    pub delay: Option<Duration>,
    /// From the first start.
    pub duration: Option<Duration>,
}

pub struct Alarms {
    start_ns: Option<u64>,
    stop_ns: Option<u64>,
    duration: Option<Duration>,
}

impl Schedule {
    pub fn begins_paused(&self) -> bool {
        self.is_paused || self.delay.is_some()
    }
}

impl Alarms {
    pub fn new(schedule: Schedule, now_ns: u64) -> Self {
        let start_ns = schedule.delay.map(|delay| after(now_ns, delay));
        let mut alarms = Self { start_ns, stop_ns: None, duration: schedule.duration };
        if !schedule.begins_paused() {
            alarms.started(now_ns);
        }
        alarms
    }

    pub fn started(&mut self, now_ns: u64) {
        self.start_ns = None;
        self.stop_ns = self.stop_ns.or(self.duration.take().map(|duration| after(now_ns, duration)));
    }

    pub fn are_set(&self) -> bool {
        self.start_ns.or(self.stop_ns).is_some()
    }

    pub fn is_time_to_start(&self, now_ns: u64) -> bool {
        self.start_ns.is_some_and(|start_ns| now_ns >= start_ns)
    }

    /// It is so only once.
    pub fn is_time_to_stop(&mut self, now_ns: u64) -> bool {
        self.stop_ns.take_if(|stop_ns| now_ns >= *stop_ns).is_some()
    }
}

fn after(now_ns: u64, time: Duration) -> u64 {
    now_ns.saturating_add(time.as_nanos().try_into().unwrap_or(u64::MAX))
}
