//! Samples that a hook asks for in an ordinary call, outside our signal handler.

use protocol::record::SampleHeader;

use crate::actions::HANDLER_MASK;
use crate::channel::Channel;
use crate::sampler::{Miss, SignalState};
use crate::thread::Thread;
use crate::{arch, discovery, sys};

#[derive(Clone, Copy)]
pub struct Captured {
    pub has_python_frames: bool,
}

/// Sends the calling thread's stack, with the value that `header` holds. It works as the handler does: with signals
/// blocked, so that neither a clock nor one of the program's handlers interrupts it, and on the agent's own stack.
#[inline(never)]
pub fn capture_caller(channel: &Channel, header: SampleHeader) -> Result<Captured, Miss> {
    let (errno, mask) = (sys::errno(), sys::change_mask(libc::SIG_BLOCK, HANDLER_MASK));
    // A late agent's pointer to the state may be left over from an earlier recording.
    let thread =
        Thread::current().filter(|thread| thread.is_callers()).or_else(|| discovery::adopt_early(channel, mask));
    let header = SampleHeader { time_ns: sys::now_ns(), registers: arch::own_registers(), ..header };
    let mut result = Err(Miss::Busy);
    // SAFETY: asking changes nothing. The state is the caller's, and signals stay blocked until its stack is back.
    unsafe {
        if let (Some(thread), Ok(stack)) = (thread, sys::swap_signal_stack(None)) {
            thread.sampler.try_with(|sampler| {
                let mut capture = || {
                    let sent = sampler.capture_stack(channel, header, &SignalState { mask, stack });
                    result = sent.map(|()| Captured { has_python_frames: sampler.has_python_frames() });
                };
                if thread.call_on_own_stack(&stack, &mut capture) {
                    let _ = sys::swap_signal_stack(Some(&libc::stack_t {
                        ss_flags: stack.ss_flags & !libc::SS_ONSTACK,
                        ..stack
                    }));
                }
            });
        }
    }
    sys::change_mask(libc::SIG_SETMASK, mask);
    sys::set_errno(errno);
    result
}
