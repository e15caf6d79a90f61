//! The CPU time of a program image before its clocks run, and after they have stopped.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use protocol::record::{Reaping, Startup};
use protocol::session::Slot;

use super::exits::Reaped;
use super::{Account, Context, Event, Image, Phase};
use crate::sys;

/// A longer start may hide a whole program that ran without the agent, and so stays lost.
const LONGEST_START_NS: u64 = 200_000_000;
/// A parent may reap late, and then only the memory that had to be freed limits how long an exit can have taken.
const EMPTY_EXIT_NS: u64 = 5_000_000;
const EXIT_NS_PER_BYTE: f64 = 0.3;

/// Of one process, across its `exec`s.
#[derive(Clone, Copy)]
pub struct Lifetime {
    pub parent_pid: u32,
    /// Its CPU time when this image began. Unknown after an `exec` that no hook has seen.
    began_ns: Option<u64>,
    /// The CPU time of the children that it has reaped.
    children_ns: u64,
}

impl Default for Lifetime {
    fn default() -> Self {
        Self { parent_pid: 0, began_ns: Some(0), children_ns: 0 }
    }
}

impl Lifetime {
    /// For the image that has replaced the one in `slot`.
    pub fn after_exec(self, slot: &Slot) -> Self {
        Self { began_ns: Some(slot.exec_cpu_ns.load(Relaxed)).filter(|&ns| ns > 0), ..self }
    }

    pub fn start(&mut self, context: &mut Context, image: &Image, account: &mut Account, startup: Startup) {
        let weight_ns = self.began_ns.take().map_or(0, |began_ns| startup.cpu_ns.saturating_sub(began_ns));
        if weight_ns <= LONGEST_START_NS && !context.is_paused {
            let phase = if startup.is_fork == 0 { Phase::Exec } else { Phase::Fork };
            book(context, image, account, phase, startup.time_ns, weight_ns);
        }
    }

    /// `is_named` tells whether the process numbers its children as we do.
    pub fn reap(&mut self, context: &mut Context, image: &Image, reaping: Reaping, is_named: bool) {
        let cpu_ns = reaping.children_ns.saturating_sub(self.children_ns);
        self.children_ns += cpu_ns;
        if cpu_ns > 0 && is_named {
            let Reaping { pid, time_ns, .. } = reaping;
            context.exits.add(Reaped { pid: pid as u32, parent_pid: image.pid(), time_ns, cpu_ns });
        }
    }

    pub fn end(&self, context: &mut Context, image: &Image, account: &mut Account, slot: &Slot) -> Option<()> {
        let exit_ns = Some(slot.exit_time_ns.load(Acquire)).filter(|&ns| ns > 0 && !context.has_paused)?;
        let (cpu_ns, time_ns) = match context.exits.take(image.pid(), self.parent_pid, exit_ns) {
            Some(reaped) => (reaped.cpu_ns.saturating_sub(self.children_ns), reaped.time_ns),
            // The program itself is reaped only after the recording.
            None => (sys::process_cpu_ns(image.pid())?, sys::now_ns()),
        };
        let unsampled_ns = (cpu_ns as i64).wrapping_sub(account.recorded_ns.saturating_add(account.exempt_ns) as i64);
        let longest_ns = EMPTY_EXIT_NS + (image.resident.peak_bytes() as f64 * EXIT_NS_PER_BYTE) as u64;
        let (elapsed_ns, grain_ns) = (time_ns.saturating_sub(exit_ns).min(longest_ns), context.accounting.grain_ns());
        let weight_ns = context.exits.charge(&image.name(), unsampled_ns, elapsed_ns, grain_ns);
        book(context, image, account, Phase::Exit, time_ns.min(exit_ns.saturating_add(weight_ns)), weight_ns);
        Some(())
    }
}

fn book(context: &mut Context, image: &Image, account: &mut Account, phase: Phase, time_ns: u64, weight_ns: u64) {
    if weight_ns > 0 {
        context.accounting.record(account, weight_ns);
        image.emit(context, Event::Unsampled { phase, program: image.name(), time_ns, weight_ns });
    }
}
