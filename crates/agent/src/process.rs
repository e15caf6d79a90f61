//! This process's part in the recording: joining the session at the start, and again after `fork`.

use core::cell::UnsafeCell;
use core::ffi::{CStr, c_void};
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use walk::record::{ProcessHeader, kind};
use walk::session::{self, Shared};
use zerocopy::IntoBytes;

use crate::channel::Channel;
use crate::sys::{self, File, PATH_BYTES};
use crate::text::{self, Text};
use crate::{libc_next, sampler, signals, thread};

const UNTRIED: u8 = 0;
const ABSENT: u8 = 1;
const JOINED: u8 = 2;
const COMMAND_BYTES: usize = 8192;

static STATE: AtomicU8 = AtomicU8::new(UNTRIED);
static PROCESS: Global = Global(UnsafeCell::new(None));

struct Global(UnsafeCell<Option<Process>>);

// SAFETY: it is written only while `STATE` says that it is not there, and in the single thread of a forked child.
unsafe impl Sync for Global {}

pub struct Process {
    shared: &'static Shared,
    /// Missing if no slot could be had. Then only descendants are sampled.
    pub channel: Option<Channel>,
    /// Any other pid is a child of `vfork` or of a raw `clone`, which must leave our state alone.
    pid: u32,
    session: Text<256>,
    agent: Text<PATH_BYTES>,
    command: Text<COMMAND_BYTES>,
}

/// This process, if it is being profiled. The first call joins the session: that is our constructor, unless another
/// library's constructor reaches a hook first.
pub fn current() -> Option<&'static Process> {
    if STATE.load(Acquire) == UNTRIED && STATE.compare_exchange(UNTRIED, ABSENT, AcqRel, Acquire).is_ok() {
        let errno = sys::errno();
        libc_next::resolve_all();
        start();
        sys::set_errno(errno);
    }
    // SAFETY: see `Global`.
    (STATE.load(Acquire) == JOINED).then(|| unsafe { &*PROCESS.0.get() }.as_ref())?
}

/// Unlike [`current`], this never joins, so it is safe while an allocator is starting up.
pub fn has_joined() -> bool {
    STATE.load(Acquire) == JOINED
}

/// Whether this is the process that joined, and not a child of `vfork` or of a raw `clone` in its memory.
pub fn is_own() -> bool {
    current().is_some_and(Process::is_this_one)
}

pub fn channel() -> Option<&'static Channel> {
    current()?.channel.as_ref()
}

/// Never inlined, or every hook would need its large frame, which a small thread stack has no room for.
#[cold]
#[inline(never)]
fn start() -> Option<()> {
    // SAFETY: `getenv` returns null or a C string, which is copied at once.
    let session = unsafe { libc::getenv(session::VARIABLE.as_ptr()).as_ref().map(|value| CStr::from_ptr(value)) }?;
    join(session.to_bytes())?;
    signals::install();
    thread::prepare();
    // SAFETY: the handler is a plain function that lives as long as the process.
    unsafe { libc::pthread_atfork(None, None, Some(after_fork)) };
    STATE.store(JOINED, Release);
    thread::adopt_first();
    Some(())
}

/// Joins a session that began after this process did. Nothing may be using an earlier one.
pub fn join_late(session: &[u8]) -> Option<&'static Channel> {
    join(session)?;
    STATE.store(JOINED, Release);
    channel().or_else(|| {
        leave();
        None
    })
}

/// Undoes [`join_late`]. Nothing may be using the session any more.
pub fn leave() {
    // SAFETY: see `Global`. No reference to either mapping is left.
    unsafe {
        if STATE.swap(ABSENT, AcqRel) == JOINED
            && let Some(process) = &mut *PROCESS.0.get()
        {
            process.channel.take().into_iter().for_each(|channel| channel.unmap());
            sys::unmap(core::ptr::from_ref(process.shared) as usize, session::SHARED_BYTES as usize);
        }
    }
}

fn join(session: &[u8]) -> Option<()> {
    let session = Text::of(&[session])?;
    let file = open_session(session.get())?;
    // SAFETY: the recorder made the file this large, `Shared` holds only atomics, and the mapping outlasts its users.
    let shared: &Shared = unsafe { file.map_shared(0, session::SHARED_BYTES as usize)?.cast().as_ref() };
    if shared.header.closed.load(Acquire) != 0 {
        return None;
    }
    let channel = Channel::claim(shared, &file);
    drop(file);

    let process = Process { shared, channel, pid: sys::pid(), session, agent: own_path()?, command: command() };
    // SAFETY: see `Global`. Only one call at a time gets here.
    unsafe { (*PROCESS.0.get()).insert(process) }.announce();
    Some(())
}

extern "C" fn after_fork() {
    let errno = sys::errno();
    let mask = sys::change_mask(libc::SIG_SETMASK, !0);
    after_fork_in_child();
    signals::after_fork();
    sampler::after_fork();
    crate::pypy_log::after_fork();
    thread::after_fork();
    sys::change_mask(libc::SIG_SETMASK, mask);
    sys::set_errno(errno);
}

/// Gets a forked child a ring of its own, and tells whether that worked. Every signal must be blocked.
pub fn after_fork_in_child() -> bool {
    // SAFETY: see `Global`. No other thread exists, and no handler can run.
    if let Some(process) = unsafe { &mut *PROCESS.0.get() } {
        let inherited = process.channel.take();
        let python = inherited.and_then(|channel| channel.slot.python.get());
        let pypy = inherited.and_then(|channel| channel.slot.pypy.get());
        if let Some(channel) = inherited {
            // SAFETY: the parent's ring is no longer reachable from this process.
            unsafe { channel.unmap() };
        }
        process.pid = sys::pid();
        if process.is_recording() {
            process.channel =
                open_session(process.session.get()).and_then(|file| Channel::claim(process.shared, &file));
            process.channel.iter().for_each(|channel| channel.slot.python.set(python));
            process.channel.iter().for_each(|channel| channel.slot.pypy.set(pypy));
            process.announce();
        }
    }
    channel().is_some()
}

impl Process {
    pub fn is_recording(&self) -> bool {
        self.shared.header.closed.load(Acquire) == 0
    }

    pub fn is_this_one(&self) -> bool {
        self.pid == sys::pid()
    }

    /// The value of the session's environment variable.
    pub fn session(&self) -> &[u8] {
        self.session.get()
    }

    pub fn agent_path(&self) -> &CStr {
        self.agent.c_str()
    }

    pub fn count_unsampled_program(&self) {
        self.shared.header.unsampled_programs.fetch_add(1, Relaxed);
    }

    fn announce(&self) {
        let Some(channel) = self.channel else { return self.count_unsampled_program() };
        let mut buffer = [0; PATH_BYTES];
        let path = sys::read_link(c"/proc/self/exe", &mut buffer).unwrap_or_default();
        let header =
            ProcessHeader { time_ns: sys::now_ns(), parent_pid: sys::parent_pid(), path_len: path.len() as u32 };
        channel.send(kind::PROCESS, &[header.as_bytes(), path, self.command.get()]);

        let outer_pid =
            sys::read_link(c"/proc/self", &mut buffer).and_then(|pid| str::from_utf8(pid).ok()?.parse().ok());
        let slot = channel.slot;
        slot.pid.store(outer_pid.unwrap_or(self.pid), Relaxed);
        slot.foreign_ids.store((outer_pid != Some(self.pid)).into(), Relaxed);
        if channel.header.needs_leave_to_read.load(Relaxed) != 0 && outer_pid == Some(self.pid) {
            sys::allow_reading_by(channel.header.recorder_pid.load(Relaxed));
        }
        slot.serial.store(channel.header.next_serial.fetch_add(1, Relaxed), Relaxed);
        slot.state.store(session::LIVE, Release);
    }
}

/// The recorder's pid may have gone to another process since, so the file's name is checked before it is opened.
fn open_session(session: &[u8]) -> Option<File> {
    let mut parts = session.splitn(2, |&byte| byte == b'=');
    let (mut path, mut target) = ([0; 64], [0; 128]);
    let path = text::join(&mut path, &[parts.next()?])?;
    let name = sys::read_link(path, &mut target)?.strip_prefix(b"/memfd:")?;
    name.starts_with(parts.next()?).then(|| File::open(libc::AT_FDCWD, path, libc::O_RDWR))?
}

fn own_path() -> Option<Text<PATH_BYTES>> {
    // SAFETY: `dladdr` fills in the structure, for which all zeros is valid, with the name of a loaded library.
    unsafe {
        let mut found: libc::Dl_info = core::mem::zeroed();
        (libc::dladdr(after_fork as *const c_void, &mut found) != 0).then_some(())?;
        Text::of(&[CStr::from_ptr(found.dli_fname.as_ref()?).to_bytes()])
    }
}

fn command() -> Text<COMMAND_BYTES> {
    let file = File::open(libc::AT_FDCWD, c"/proc/self/cmdline", libc::O_RDONLY);
    Text::filled_by(|bytes| file.map_or(0, |file| file.read_at(0, bytes)))
}
