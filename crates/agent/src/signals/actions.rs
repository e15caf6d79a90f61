//! The program's own actions for the signals that we handle.
//!
//! A library that reaches libc without passing our hooks (`RTLD_DEEPBIND`, `ctypes`) can put its fault handler over our
//! guard. It then knows the guard as the old handler, and may call it or put it back. So we take its handler in on a new
//! *level*, under a guard with another address, and each older guard still stands for the action that it stood for.

use core::ffi::c_int;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};

use libc::{SA_NODEFER, SA_ONSTACK, SA_RESETHAND, SA_RESTART, SA_SIGINFO, SIG_DFL, SIG_ERR, SIG_IGN, sighandler_t};
use walk::session::SIGNAL;

use super::{bit, first_word, masks, on_fault, on_signal, set_first_word};
use crate::{libc_next, process, sys};

const SHARED: [c_int; 3] = [SIGNAL, libc::SIGSEGV, libc::SIGBUS];
/// libc adds this flag to every action, and reports it back.
const SA_RESTORER: c_int = 0x0400_0000;
const SIG_HOLD: sighandler_t = 2;

const LEVELS: usize = 4;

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

    fn from_c(action: &libc::sigaction) -> Self {
        Self { handler: action.sa_sigaction, flags: action.sa_flags, mask: first_word(&action.sa_mask) }
    }

    fn to_c(self) -> libc::sigaction {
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

pub fn take_for_delivery(signal: c_int, level: usize) -> Action {
    let Some(stored) = Stored::at(signal, level) else { return Action::default() };
    let action = stored.get();
    if action.has_handler() && action.flags & SA_RESETHAND != 0 {
        stored.handler.store(SIG_DFL, Release);
    }
    action
}

pub fn install() {
    SHARED.into_iter().for_each(|signal| store(signal, real_action(signal)));
}

/// Like [`install`] for a late agent, whose handlers may still be there from its last recording.
pub fn take_over() {
    static IS_FIRST: AtomicBool = AtomicBool::new(true);
    if IS_FIRST.swap(false, Relaxed) { install() } else { reclaim_handler() }
}

/// No hook tells a late agent that the program has set an action for our signal.
pub fn reclaim_handler() {
    let real = real_action(SIGNAL);
    if real.handler != on_signal as *const () as usize {
        store(SIGNAL, real);
    }
}

/// Gives our signal back to a program that ignores it. A handler stays behind ours, since a sample may still be on its
/// way. So do the guards, which pass every fault on, and which the program may have saved to put back later.
pub fn hand_back() {
    if real_action(SIGNAL).handler == on_signal as *const () as usize && !programs(SIGNAL).has_handler() {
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
            handler: on_signal as *const () as usize,
            flags: SA_SIGINFO | SA_ONSTACK | their_flags & SA_RESTART,
            mask: !(bit(libc::SIGSEGV) | bit(libc::SIGBUS)),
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

fn is_shared(signal: c_int) -> bool {
    Stored::of(signal).is_some() && process::current().is_some()
}

/// Replaces the program's action and returns the old one.
fn swap(signal: c_int, new: Option<Action>) -> Action {
    let is_own_process = process::is_own();
    if is_own_process && signal != SIGNAL {
        adopt(signal);
    }
    let real = real_action(signal);
    let is_in_force = real.handler == on_signal as *const () as usize || guards().contains(&real.handler);
    let old = if is_in_force || is_own_process { programs(signal) } else { real };
    // A handler that was read behind our back may be given back through the hooks.
    let new = new.map(|new| match guards().iter().position(|&guard| guard == new.handler) {
        Some(level) => Stored::at(signal, level).map_or(new, Stored::get),
        None if new.handler == on_signal as *const () as usize => old,
        None => new,
    });
    match new.map(|new| Action { flags: new.flags | SA_RESTORER, ..new }) {
        // A child of `vfork` shares our memory but not our actions, and is about to `exec`.
        Some(new) if !is_own_process => set_real(signal, new),
        Some(new) => {
            store(signal, new);
            if signal == SIGNAL && !new.has_handler() {
                masks::discard_held();
            }
        }
        None => {}
    }
    old
}

fn swap_handler(signal: c_int, handler: sighandler_t, flags: c_int, mask: u64) -> sighandler_t {
    swap(signal, Some(Action { handler, flags, mask })).handler
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    // SAFETY: the program's own arguments, each null or valid. They may be the same, so `new` is read first.
    unsafe {
        if !is_shared(signal) {
            return libc_next::sigaction(signal, new, old);
        }
        let previous = swap(signal, new.as_ref().map(Action::from_c));
        if !old.is_null() {
            old.write(previous.to_c());
        }
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    match Stored::of(signal).filter(|_| is_shared(signal) && handler != SIG_ERR) {
        Some(stored) => {
            swap_handler(signal, handler, if stored.interrupts.load(Relaxed) { 0 } else { SA_RESTART }, bit(signal))
        }
        // SAFETY: the program's own arguments.
        None => unsafe { libc_next::signal(signal, handler) },
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sysv_signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    if is_shared(signal) && handler != SIG_ERR {
        return swap_handler(signal, handler, SA_RESETHAND | SA_NODEFER, 0);
    }
    // SAFETY: the program's own arguments.
    unsafe { libc_next::sysv_signal(signal, handler) }
}

macro_rules! aliases {
    ($($alias:ident => $function:ident),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $alias(number: c_int, handler: sighandler_t) -> sighandler_t {
            // SAFETY: the program's own arguments.
            unsafe { $function(number, handler) }
        }
    )*};
}

aliases!(bsd_signal => signal, ssignal => signal, __sysv_signal => sysv_signal);

#[unsafe(no_mangle)]
unsafe extern "C" fn sigset(signal: c_int, handler: sighandler_t) -> sighandler_t {
    if !is_shared(signal) {
        // SAFETY: the program's own arguments.
        return unsafe { libc_next::sigset(signal, handler) };
    }
    let holds = handler == SIG_HOLD;
    let old = if holds { programs(signal).handler } else { swap_handler(signal, handler, 0, 0) };
    let was_blocked = masks::change_one(if holds { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK }, signal);
    if was_blocked == Some(true) { SIG_HOLD } else { old }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigignore(signal: c_int) -> c_int {
    // SAFETY: a valid action.
    unsafe { sigaction(signal, &Action { handler: SIG_IGN, ..Action::default() }.to_c(), ptr::null_mut()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn siginterrupt(signal: c_int, interrupts: c_int) -> c_int {
    let Some(stored) = Stored::of(signal).filter(|_| is_shared(signal)) else {
        // SAFETY: the program's own arguments.
        return unsafe { libc_next::siginterrupt(signal, interrupts) };
    };
    stored.interrupts.store(interrupts != 0, Relaxed);
    let action = programs(signal);
    let restart = if interrupts == 0 { SA_RESTART } else { 0 };
    store(signal, Action { flags: action.flags & !SA_RESTART | restart, ..action });
    0
}
