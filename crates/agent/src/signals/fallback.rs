//! Leaving our signal to a program that uses it. See [`crate::timer`] for why.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use protocol::record::{kind, note};
use zerocopy::IntoBytes;

use crate::thread::Thread;
use crate::{actions, process, timer};

/// When it returns, no clock of this process sends our signal any more.
pub fn engage() {
    actions::claim_fallback_signal();
    timer::choose_fallback();
    let Some(channel) = process::channel().filter(|channel| channel.slot.declines_perf.swap(1, SeqCst) == 0) else {
        return;
    };
    Thread::all().for_each(|thread| thread.timer.renew(channel.header));
    if channel.header.period_ns.load(Relaxed) < channel.header.tick_ns.load(Relaxed) {
        channel.send(kind::NOTE, &[note::SIGNAL_LEFT_TO_PROGRAM.as_bytes()]);
    }
    channel.await_recorder();
}
