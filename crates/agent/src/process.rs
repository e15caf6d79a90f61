//! This process's part in the recording: joining the session at the start, and again after `fork`.

use core::cell::UnsafeCell;
use core::ffi::{CStr, c_void};
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use protocol::record::{ProcessHeader, kind};
use protocol::session::{self, Obstacle, Shared};
use walk::loadable::Needs;
use zerocopy::IntoBytes;

use crate::channel::Channel;
use crate::connection::{Address, Connection};
use crate::sys::{self, File, PATH_BYTES};
use crate::text::Text;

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
        sys::keeping_errno(crate::START);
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

/// Joins a session. `prepare` runs before any hook can see that.
///
/// # Safety
/// Nothing may be using an earlier session, or be joining one.
pub unsafe fn join(session: &[u8], prepare: impl FnOnce()) -> Option<()> {
    connect(session)?;
    prepare();
    STATE.store(JOINED, Release);
    Some(())
}

/// Joins a session that began after this process did.
///
/// # Safety
/// As for [`join`].
pub unsafe fn join_late(session: &[u8]) -> Option<&'static Channel> {
    // SAFETY: the caller vouches for it, and without a channel nothing has begun to use the new session.
    unsafe {
        join(session, || {})?;
        channel().or_else(|| {
            leave();
            None
        })
    }
}

/// Undoes [`join_late`].
///
/// # Safety
/// No reference to the process or its channel may be used again.
pub unsafe fn leave() {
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

fn connect(session: &[u8]) -> Option<()> {
    let (session, agent) = (Text::of(&[session])?, own_path()?);
    let Connection { file, pid: outer_pid } = Address::parse(session.get())?.connect(agent.c_str())?;
    // SAFETY: the recorder made the file this large, `Shared` holds only atomics, and the mapping outlasts its users.
    let shared: &Shared = unsafe { file.map_shared(0, session::SHARED_BYTES as usize)?.cast().as_ref() };
    if shared.header.closed.load(Acquire) != 0 {
        return None;
    }
    let channel = Channel::claim(shared, Some(&file));
    drop(file);

    let process = Process { shared, channel, pid: sys::pid(), session, agent, command: command() };
    // SAFETY: see `Global`. Only one call at a time gets here.
    unsafe { (*PROCESS.0.get()).insert(process) }.announce(outer_pid);
    Some(())
}

/// Gets a forked child a ring of its own, and tells whether that worked.
///
/// # Safety
/// The caller must be its only thread, with every signal blocked.
pub unsafe fn after_fork() -> bool {
    // SAFETY: see `Global`. No other thread exists, and no handler can run.
    if let Some(process) = unsafe { &mut *PROCESS.0.get() } {
        let inherited = process.channel.take();
        let interpreter = inherited.and_then(|channel| channel.slot.interpreter.get());
        // In a new PID namespace, the parent's id reads as 0.
        let has_recorders_ids = inherited.is_some_and(|channel| channel.slot.foreign_ids.load(Relaxed) == 0)
            && sys::parent_pid() == process.pid;
        if let Some(channel) = inherited {
            // SAFETY: the parent's ring is no longer reachable from this process.
            unsafe { channel.unmap() };
        }
        process.pid = sys::pid();
        if process.is_recording() {
            // After `setuid`, `chroot` or `unshare` this fails, and the inherited mapping has to do.
            let connection = Address::parse(process.session.get()).and_then(|address| address.through_proc());
            process.channel = Channel::claim(process.shared, connection.as_ref().map(|connection| &connection.file));
            let outer_pid = connection.and_then(|connection| connection.pid);
            process.channel.iter().for_each(|channel| channel.slot.interpreter.set(interpreter));
            process.announce(outer_pid.or(has_recorders_ids.then_some(process.pid)));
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

    /// Whether the agent must come before the program's own preloads, one of which may be an allocator.
    pub fn leads_preloads(&self) -> bool {
        self.shared.header.allocation_interval.load(Relaxed) != 0
    }

    pub fn needs(&self) -> Needs {
        let header = &self.shared.header;
        Needs { glibc_minor: header.glibc_minor.load(Relaxed), known_loader: header.known_loader.load(Relaxed) }
    }

    /// Why no program that is started now could load the agent, as after a change of user or root.
    pub fn obstacle_to_loading(&self) -> Option<Obstacle> {
        match sys::access_error(self.agent_path(), libc::R_OK | libc::X_OK) {
            0 => sys::acts_as_another().then_some(Obstacle::OtherUser),
            // A mount that forbids execution gives the same error.
            libc::EACCES if !sys::can_access(self.agent_path(), libc::R_OK) => Some(Obstacle::OtherUser),
            _ => Some(Obstacle::AgentHidden),
        }
    }

    /// Why it could not join the session. If it can, it will find all that it needs.
    pub fn obstacle_to_joining(&self) -> Option<Obstacle> {
        Address::parse(self.session())?.prepare(&self.shared.header, self.agent_path()).err()
    }

    pub fn count_unsampled(&self, obstacle: Obstacle, program: &[u8]) {
        self.shared.header.unsampled[obstacle as usize].add(program);
    }

    /// Runs an `exec` of a program that will join the session.
    pub fn passing_on<T>(&self, exec: impl FnOnce() -> T) -> T {
        let Some(channel) = self.channel.filter(|_| self.is_this_one()) else { return exec() };
        channel.slot.exec_cpu_ns.store(sys::process_cpu_ns().unwrap_or(0), Relaxed);
        let failure = exec();
        channel.slot.exec_cpu_ns.store(0, Relaxed);
        failure
    }

    /// Runs an `exec` of a program that will not join the session.
    pub fn leaving<T>(&self, obstacle: Obstacle, exec: impl FnOnce() -> T) -> T {
        let Some(channel) = self.channel.filter(|_| self.is_this_one()) else { return exec() };
        channel.slot.has_left.store(1, Release);
        // Another agent would take the signals of our recorder's perf events for its own, and count them too.
        if obstacle == Obstacle::OtherRecording {
            channel.await_recorder();
        }
        let failure = exec();
        channel.slot.has_left.store(0, Release);
        failure
    }

    /// `outer_pid` is ours as the recorder numbers it. Without it, the recorder looks for who has mapped the ring.
    fn announce(&self, outer_pid: Option<u32>) {
        let Some(channel) = self.channel else {
            return self.count_unsampled(Obstacle::NoSlot, self.command.c_str().to_bytes());
        };
        let mut buffer = [0; PATH_BYTES];
        let path = sys::read_link(c"/proc/self/exe", &mut buffer).unwrap_or_default();
        let header =
            ProcessHeader { time_ns: sys::now_ns(), parent_pid: sys::parent_pid(), path_len: path.len() as u32 };
        channel.send(kind::PROCESS, &[header.as_bytes(), path, self.command.get()]);

        let slot = channel.slot;
        slot.pid.store(outer_pid.unwrap_or(0), Relaxed);
        slot.hides_modules.store((glibc_minor() < Some(35)).into(), Relaxed);
        slot.own_pid.store(self.pid, Relaxed);
        slot.foreign_ids.store((outer_pid != Some(self.pid)).into(), Relaxed);
        if channel.header.needs_leave_to_read.load(Relaxed) != 0 && outer_pid == Some(self.pid) {
            sys::allow_reading_by(channel.header.recorder_pid.load(Relaxed));
        }
        slot.serial.store(channel.header.next_serial.fetch_add(1, Relaxed), Relaxed);
        slot.state.store(session::LIVE, Release);
        if channel.header.is_resting.swap(0, AcqRel) != 0 || outer_pid.is_none() {
            sys::notify(&channel.header.wakeups);
        }
    }
}

fn glibc_minor() -> Option<u32> {
    // SAFETY: it returns a constant C string.
    unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_str().ok()?.split('.').nth(1)?.parse().ok()
}

fn own_path() -> Option<Text<PATH_BYTES>> {
    // SAFETY: `dladdr` fills in the structure, for which all zeros is valid, with the name of a loaded library.
    unsafe {
        let mut found: libc::Dl_info = core::mem::zeroed();
        (libc::dladdr(own_path as *const c_void, &mut found) != 0).then_some(())?;
        Text::of(&[CStr::from_ptr(found.dli_fname.as_ref()?).to_bytes()])
    }
}

fn command() -> Text<COMMAND_BYTES> {
    let file = File::open(libc::AT_FDCWD, c"/proc/self/cmdline", libc::O_RDONLY);
    Text::filled_by(|bytes| file.map_or(0, |file| file.read_at(0, bytes)))
}
