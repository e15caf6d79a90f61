//! The program's own actions for the signals that we handle, and passing its signals on to them.
//!
//! A library that reaches libc without passing our hooks (`RTLD_DEEPBIND`, `ctypes`) can put its fault handler over our
//! guard. It then knows the guard as the old handler, and may call it or put it back. So we take its handler in on a new
//! *level*, under a guard with another address, and each older guard still stands for the action that it stood for.

use core::ffi::{c_int, c_void};
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};

use libc::{SA_NODEFER, SA_ONSTACK, SA_RESETHAND, SA_RESTART, SA_SIGINFO, SIG_DFL, SIG_IGN, sighandler_t};
use libc::{siginfo_t, ucontext_t};
use protocol::session::SIGNAL;

use crate::arch::SA_RESTORER;
use crate::sys::{self, KernelAction, bit, first_word, set_first_word};
use crate::timer::FALLBACK_SIGNAL;
use crate::{arch, libc_next};

pub type Handler = extern "C" fn(c_int, &mut siginfo_t, &mut ucontext_t);

const SHARED: [c_int; 3] = [SIGNAL, libc::SIGSEGV, libc::SIGBUS];
/// While our handler runs, only the faults of guarded reads get through.
pub const HANDLER_MASK: u64 = !(bit(libc::SIGSEGV) | bit(libc::SIGBUS));

const LEVELS: usize = 4;

/// The address of our handler for the clocks' signals.
static HANDLER: AtomicUsize = AtomicUsize::new(0);
/// The handler that libc had for the fallback signal.
static LIBCS_HANDLER: AtomicUsize = AtomicUsize::new(SIG_DFL);
static ACTIONS: [[Stored; LEVELS]; 3] = [const { [const { Stored::new() }; LEVELS] }; 3];
static CURRENT_LEVELS: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];

#[derive(Clone, Copy, Default)]
pub struct Action {
    pub handler: sighandler_t,
    pub flags: c_int,
    pub mask: u64,
}

struct Stored {
    handler: AtomicUsize,
    flags: AtomicI32,
    mask: AtomicU64,
    /// What `siginterrupt` asked of later calls to `signal`.
    interrupts: AtomicBool,
}

impl Stored {
    const fn new() -> Self {
        let interrupts = AtomicBool::new(false);
        Self { handler: AtomicUsize::new(0), flags: AtomicI32::new(0), mask: AtomicU64::new(0), interrupts }
    }

    fn of(signal: c_int) -> Option<&'static Self> {
        Self::at(signal, current_level(signal)?.load(Acquire))
    }

    fn at(signal: c_int, level: usize) -> Option<&'static Self> {
        ACTIONS[SHARED.iter().position(|&shared| shared == signal)?].get(level)
    }

    fn get(&self) -> Action {
        Action { handler: self.handler.load(Acquire), flags: self.flags.load(Relaxed), mask: self.mask.load(Relaxed) }
    }
}

fn current_level(signal: c_int) -> Option<&'static AtomicUsize> {
    SHARED.iter().position(|&shared| shared == signal).map(|index| &CURRENT_LEVELS[index])
}

fn guards() -> [sighandler_t; LEVELS] {
    [on_fault::<0>, on_fault::<1>, on_fault::<2>, on_fault::<3>].map(|guard| guard as *const () as usize)
}

fn guard(signal: c_int) -> sighandler_t {
    guards()[current_level(signal).map_or(0, |level| level.load(Acquire)) % LEVELS]
}

impl Action {
    pub fn has_handler(&self) -> bool {
        ![SIG_DFL, SIG_IGN].contains(&self.handler)
    }

    pub fn from_c(action: &libc::sigaction) -> Self {
        Self { handler: action.sa_sigaction, flags: action.sa_flags, mask: first_word(&action.sa_mask) }
    }

    pub fn to_c(self) -> libc::sigaction {
        // SAFETY: all zeros is a valid action.
        let mut action: libc::sigaction = unsafe { core::mem::zeroed() };
        (action.sa_sigaction, action.sa_flags) = (self.handler, self.flags);
        set_first_word(&mut action.sa_mask, self.mask);
        action
    }
}

pub fn programs(signal: c_int) -> Action {
    Stored::of(signal).map_or(Action::default(), Stored::get)
}

fn store(signal: c_int, action: Action) {
    if let Some(stored) = Stored::of(signal) {
        stored.flags.store(action.flags, Relaxed);
        stored.mask.store(action.mask & !(bit(libc::SIGKILL) | bit(libc::SIGSTOP)), Relaxed);
        stored.handler.store(action.handler, Release);
        reinstall(signal);
    }
}

fn take_for_delivery(signal: c_int, level: usize) -> Action {
    let Some(stored) = Stored::at(signal, level) else { return Action::default() };
    let action = stored.get();
    if action.has_handler() && action.flags & SA_RESETHAND != 0 {
        stored.handler.store(SIG_DFL, Release);
    }
    action
}

pub fn install(handler: Handler) {
    HANDLER.store(handler as usize, Relaxed);
    SHARED.into_iter().for_each(|signal| store(signal, real_action(signal)));
}

pub fn is_installed() -> bool {
    HANDLER.load(Relaxed) != 0
}

/// Whether the kernel has our handler for our signal. Something that bypasses our hooks may have replaced it.
pub fn is_in_force() -> bool {
    sys::real_handler(SIGNAL) == Some(HANDLER.load(Relaxed))
}

/// Whether the program has a handler for our signal, behind ours or in its place.
pub fn program_handles_signal() -> bool {
    let real = real_action(SIGNAL);
    if real.handler == HANDLER.load(Relaxed) { programs(SIGNAL) } else { real }.has_handler()
}

/// Puts our handler in front of an action that was set past our hooks.
pub fn reclaim_handler() {
    let real = real_action(SIGNAL);
    if real.handler != HANDLER.load(Relaxed) {
        store(SIGNAL, real);
    }
}

/// Puts our handler in front of libc's, which libc sets when it starts its first thread.
pub fn claim_fallback_signal() {
    let handler = HANDLER.load(Relaxed);
    let libcs = sys::real_handler(FALLBACK_SIGNAL).filter(|&real| real != handler);
    if let Some((libcs, model)) = libcs.zip(sys::kernel_action(SIGNAL)) {
        LIBCS_HANDLER.store(libcs, Release);
        let flags = (SA_SIGINFO | SA_ONSTACK | SA_RESTART | model.flags as c_int & SA_RESTORER) as u64;
        // SAFETY: the handler is ours. The restorer is one that already serves a handler.
        unsafe {
            sys::set_kernel_action(FALLBACK_SIGNAL, &KernelAction { handler, flags, mask: HANDLER_MASK, ..model })
        };
    }
}

/// Gives our signal back to a program that ignores it. A handler stays behind ours, since a sample may still be on its
/// way. So do the guards, which pass every fault on, and which the program may have saved to put back later.
pub fn hand_back() {
    if real_action(SIGNAL).handler == HANDLER.load(Relaxed) && !programs(SIGNAL).has_handler() {
        set_real(SIGNAL, programs(SIGNAL));
    }
}

/// Something that bypasses our hooks may have replaced the guard. Its handler then becomes the program's.
pub fn reclaim_fault_handler() {
    if sys::real_handler(libc::SIGSEGV).is_some_and(|handler| handler != guard(libc::SIGSEGV)) {
        [libc::SIGSEGV, libc::SIGBUS].into_iter().for_each(adopt);
    }
}

fn adopt(signal: c_int) {
    let (real, Some(level)) = (real_action(signal), current_level(signal)) else { return };
    match guards().iter().position(|&guard| guard == real.handler) {
        Some(restored) => level.store(restored, Release),
        None => {
            level.store((level.load(Acquire) + 1).min(LEVELS - 1), Release);
            store(signal, real);
        }
    }
}

fn real_action(signal: c_int) -> Action {
    let mut real = Action::default().to_c();
    // SAFETY: it writes one action.
    unsafe { libc_next::sigaction(signal, ptr::null(), &mut real) };
    Action::from_c(&real)
}

/// Gives the kernel our handler, set up to suit the program's action.
pub fn reinstall(signal: c_int) {
    let theirs = programs(signal);
    let their_flags = if theirs.has_handler() { theirs.flags } else { SA_RESTART | SA_ONSTACK };
    let ours = match signal {
        SIGNAL => Action {
            handler: HANDLER.load(Relaxed),
            flags: SA_SIGINFO | SA_ONSTACK | their_flags & SA_RESTART,
            mask: HANDLER_MASK,
        },
        _ => Action {
            handler: guard(signal),
            flags: SA_SIGINFO | their_flags & (SA_RESTART | SA_ONSTACK | SA_NODEFER),
            mask: theirs.mask,
        },
    };
    set_real(signal, ours);
}

pub fn set_real_disposition(signal: c_int, handler: sighandler_t) {
    set_real(signal, Action { handler, ..Action::default() });
}

fn set_real(signal: c_int, action: Action) {
    // SAFETY: it reads one action, whose handler is ours or a disposition.
    unsafe { libc_next::sigaction(signal, &action.to_c(), ptr::null_mut()) };
}

pub fn is_shared(signal: c_int) -> bool {
    SHARED.contains(&signal)
}

/// Replaces the program's action and returns the old one. A child of `vfork` is not our own process: it shares our
/// memory but not our actions, and is about to `exec`.
pub fn swap(signal: c_int, new: Option<Action>, is_own_process: bool) -> Action {
    if is_own_process && signal != SIGNAL {
        adopt(signal);
    }
    let real = real_action(signal);
    let is_in_force = real.handler == HANDLER.load(Relaxed) || guards().contains(&real.handler);
    let old = if is_in_force || is_own_process { programs(signal) } else { real };
    // A handler that was read behind our back may be given back through the hooks.
    let new = new.map(|new| match guards().iter().position(|&guard| guard == new.handler) {
        Some(level) => Stored::at(signal, level).map_or(new, Stored::get),
        None if new.handler == HANDLER.load(Relaxed) => old,
        None => new,
    });
    match new.map(|new| Action { flags: new.flags | SA_RESTORER, ..new }) {
        Some(new) if is_own_process => store(signal, new),
        Some(new) => set_real(signal, new),
        None => {}
    }
    old
}

/// What `siginterrupt` asked of later calls to `signal`.
pub fn interrupts(signal: c_int) -> bool {
    Stored::of(signal).is_some_and(|stored| stored.interrupts.load(Relaxed))
}

pub fn set_interrupts(signal: c_int, interrupts: bool) {
    Stored::of(signal).into_iter().for_each(|stored| stored.interrupts.store(interrupts, Relaxed));
    let (action, restart) = (programs(signal), if interrupts { 0 } else { SA_RESTART });
    store(signal, Action { flags: action.flags & !SA_RESTART | restart, ..action });
}

/// Gives one of the program's own signals to its handler, if it has one, under the mask that the kernel would set.
pub fn deliver(info: &mut siginfo_t, context: &mut ucontext_t) {
    if info.si_signo == FALLBACK_SIGNAL {
        return deliver_to_libc(info, context);
    }
    let action = take_for_delivery(SIGNAL, 0);
    if action.has_handler() {
        let itself = if action.flags & libc::SA_NODEFER == 0 { bit(SIGNAL) } else { 0 };
        sys::change_mask(libc::SIG_SETMASK, first_word(&context.uc_sigmask) | action.mask | itself);
        call(action.handler, SIGNAL, info, context);
    }
}

/// Runs under the mask and on the stack that the program chose for its own handler. Each level has its own
/// address: see the top of this file.
extern "C" fn on_fault<const LEVEL: usize>(signal: c_int, info: &mut siginfo_t, context: &mut ucontext_t) {
    let is_fault = info.si_code > 0;
    if is_fault && arch::recover_from_fault(context) {
        return;
    }
    let action = take_for_delivery(signal, LEVEL);
    if action.has_handler() {
        call(action.handler, signal, info, context);
    } else if is_fault || action.handler == libc::SIG_DFL {
        // The signal is raised again as it was, and ends the process at the faulting instruction once we return.
        set_real_disposition(signal, libc::SIG_DFL);
        sys::change_mask(libc::SIG_BLOCK, bit(signal));
        sys::send_to_thread(sys::tid(), info);
    }
}

fn call(handler: usize, signal: c_int, info: &mut siginfo_t, context: &mut ucontext_t) {
    // SAFETY: the program gave this as a handler, and the kernel passes all three arguments to either kind.
    let handler: extern "C" fn(c_int, *mut siginfo_t, *mut c_void) = unsafe { core::mem::transmute(handler) };
    handler(signal, info, core::ptr::from_mut(context).cast());
}

fn deliver_to_libc(info: &mut siginfo_t, context: &mut ucontext_t) {
    match LIBCS_HANDLER.load(Acquire) {
        SIG_IGN => {}
        SIG_DFL => {
            // SAFETY: the default action has no handler. The signal ends the process once we return.
            unsafe { sys::set_kernel_action(FALLBACK_SIGNAL, &KernelAction::default()) };
            sys::send_to_thread(sys::tid(), info);
        }
        handler => call(handler, FALLBACK_SIGNAL, info, context),
    }
}
