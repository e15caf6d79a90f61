//! Finding out whether a CPU timer can cut a system call short, by trying it.
//!
//! That depends on `CONFIG_POSIX_CPU_TIMERS_TASK_WORK`, which a kernel's version does not tell: architectures got it at
//! different times, vendors backport it, and sandboxes report whatever version they like.

use std::ffi::c_int;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use protocol::session::{SIGNAL, TimerDelivery};

use crate::sys::{self, checked};

/// The calling thread's `CPUCLOCK_PROF`: user and system time, as the ticks count it.
const TICKED_TIME: libc::clockid_t = -4;
/// One read fills the same small buffer this often, so that it lasts long and touches little memory.
const FILLS_PER_READ: usize = 1024;
const BUFFER_BYTES: usize = 16 << 10;
/// Reads take about 0.3 ms each, so this is many times the longest tick.
const MAX_READS: usize = 2000;

static HAS_FIRED: AtomicBool = AtomicBool::new(false);

/// The first call waits for the kernel's next tick.
pub fn timer_delivery() -> TimerDelivery {
    static FOUND: OnceLock<TimerDelivery> = OnceLock::new();
    *FOUND.get_or_init(|| {
        if sys::real_tick_ns().is_none() || has_stepped_cpu_clock() {
            return TimerDelivery::Emulated;
        }
        // In a child, since the program inherits this process's signal state.
        match sys::in_child(|| (read_outlasts_tick() != Some(true)).then_some(libc::EINTR)) {
            None => TimerDelivery::Deferred,
            Some(_) => TimerDelivery::Immediate,
        }
    })
}

/// Linux's own clock has moved on by every reading.
fn has_stepped_cpu_clock() -> bool {
    let first_ns = sys::thread_cpu_ns();
    (0..32).all(|_| sys::thread_cpu_ns() == first_ns)
}

/// Reads `/dev/zero`, which gives up as soon as a signal is pending, until a timer fires. Under a thousandth of that
/// time is spent between two reads. Unknown if anything fails.
fn read_outlasts_tick() -> Option<bool> {
    let mut buffer = [0u8; BUFFER_BYTES];
    let fills = [libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: BUFFER_BYTES }; FILLS_PER_READ];
    // SAFETY: it reads the path.
    let zeros = checked(unsafe { libc::open(c"/dev/zero".as_ptr(), libc::O_RDONLY) }).ok()?;
    start_timer()?;
    for _ in 0..MAX_READS {
        // SAFETY: every part is the buffer, which nothing else uses.
        let len = unsafe { libc::readv(zeros, fills.as_ptr(), FILLS_PER_READ as c_int) };
        let is_whole = len == (FILLS_PER_READ * BUFFER_BYTES) as isize;
        if !is_whole || HAS_FIRED.load(SeqCst) {
            return Some(is_whole);
        }
    }
    None
}

fn start_timer() -> Option<()> {
    extern "C" fn note(_: c_int) {
        HAS_FIRED.store(true, SeqCst);
    }
    // SAFETY: the handler only sets a flag. All zeros is an empty set, an event and a setting, which the calls read.
    unsafe {
        libc::signal(SIGNAL, note as *const () as usize);
        libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), ptr::null_mut());
        let (mut event, mut setting): (libc::sigevent, libc::itimerspec) = std::mem::zeroed();
        (event.sigev_notify, event.sigev_signo, setting.it_value.tv_nsec) = (libc::SIGEV_SIGNAL, SIGNAL, 1);
        let create = |id: *mut c_int| libc::syscall(libc::SYS_timer_create, TICKED_TIME, &event, id) as c_int;
        let timer = sys::filled(create).ok()?;
        checked(libc::syscall(libc::SYS_timer_settime, timer, 0, &setting, 0usize) as c_int).ok().map(drop)
    }
}
