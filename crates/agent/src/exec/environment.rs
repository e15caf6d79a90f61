//! Adding our variables to a new program's environment, or taking them out, without touching the heap.

use core::ffi::{CStr, c_char};
use core::ptr;

use protocol::session::{self, Obstacle, other_preloads};

use super::{Executable, text};
use crate::libc_next::Strings;
use crate::process::{self, Process};
use crate::sys;
use crate::text::{append, join};
use crate::thread::{Scratch, Thread};

const PRELOAD: &[u8] = b"LD_PRELOAD";

fn with_scratch<T>(len: usize, call: impl FnOnce(&mut [u8]) -> T) -> T {
    let own = Scratch::default();
    Thread::current().map_or(&own, |thread| &thread.scratch).lend(len, call)
}

/// # Safety
/// `list` must be null, or an array that ends with a null pointer.
pub unsafe fn strings<'a>(list: Strings) -> &'a [*const c_char] {
    if list.is_null() {
        return &[];
    }
    // SAFETY: the caller vouches for it.
    unsafe { core::slice::from_raw_parts(list, (0..).take_while(|&index| !list.add(index).read().is_null()).count()) }
}

struct Environment<'a>(&'a [*const c_char]);

impl<'a> Environment<'a> {
    fn value_in(entry: *const c_char, name: &[u8]) -> Option<&'a [u8]> {
        // SAFETY: an `Environment` is made only from a valid list.
        unsafe { text(entry) }.to_bytes().strip_prefix(name)?.strip_prefix(b"=")
    }

    fn value(&self, name: &[u8]) -> Option<&'a [u8]> {
        self.0.iter().rev().find_map(|&entry| Self::value_in(entry, name))
    }

    fn preloads(&self) -> &'a [u8] {
        self.value(PRELOAD).unwrap_or_default()
    }

    fn has_agent(&self) -> bool {
        let all = self.preloads().split(|byte| b": ".contains(byte)).filter(|path| !path.is_empty());
        all.count() > other_preloads(self.preloads()).count()
    }

    /// A profiler that runs under ours has named its own session, or none for its own commands, and is left alone.
    fn other_session(&self, process: &Process) -> Option<Obstacle> {
        let session = self.value(session::VARIABLE.to_bytes()).filter(|&session| session != process.session())?;
        Some(if session.is_empty() { Obstacle::OwnCommand } else { Obstacle::OtherRecording })
    }

    fn is_complete(&self, process: &Process) -> bool {
        let is_placed = !process.leads_preloads() || self.preloads().starts_with(process.agent_path().to_bytes());
        self.has_agent() && is_placed && self.value(session::VARIABLE.to_bytes()).is_some()
    }

    /// Turns the agent's path into separators in place, which is safe while other threads read the environment.
    ///
    /// # Safety
    /// The entries that name an agent must be writable.
    unsafe fn blank_out_agent(&self) {
        let paths = self.preloads().split(|byte| b": ".contains(byte));
        for agent in paths.filter(|path| other_preloads(path).next().is_none()) {
            // SAFETY: the caller vouches for it.
            unsafe { agent.as_ptr().cast_mut().write_bytes(b' ', agent.len()) };
        }
    }

    fn write_preloads(&self, ours: Option<&'a Process>, mut write: impl FnMut(&[u8]) -> Option<()>) -> Option<()> {
        let agent = |leads| ours.filter(|it| it.leads_preloads() == leads).map(|it| it.agent_path().to_bytes());
        let mut paths = agent(true).into_iter().chain(other_preloads(self.preloads())).chain(agent(false)).enumerate();
        paths.try_for_each(|(index, path)| write(if index == 0 { b"" } else { b":" }).and_then(|()| write(path)))
    }
}

/// Whether a new program is to get the agent.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    /// Its environment stays as it is given.
    Untouched,
    Join,
    /// Its environment must not name the agent.
    Omit,
}

/// Decides on a program that is about to start, and counts it if it will not be sampled.
///
/// # Safety
/// `given` must be null or a valid environment.
pub unsafe fn judge(executable: Executable, given: Strings) -> (Verdict, Option<Obstacle>) {
    let Some(process) = process::current() else { return (Verdict::Untouched, None) };
    // SAFETY: the caller vouches for it.
    let (verdict, obstacle) = match Environment(unsafe { strings(given) }).other_session(process) {
        Some(obstacle) => (Verdict::Untouched, executable.exists().then_some(obstacle)),
        None if !process.is_recording() => (Verdict::Omit, None),
        None => match (executable.obstacle(process.needs()), process.obstacle_to_loading()) {
            // Mostly the call fails, but a file can also be executable without being readable.
            (None, None) => (Verdict::Untouched, None),
            (None, Some(_)) => (Verdict::Omit, None),
            (Some(own), shared) => {
                let obstacle = own.or(shared).or_else(|| process.obstacle_to_joining());
                (if obstacle.is_some() { Verdict::Omit } else { Verdict::Join }, obstacle)
            }
        },
    };
    obstacle.into_iter().for_each(|obstacle| process.count_unsampled(obstacle, executable.name()));
    (verdict, obstacle)
}

/// Runs `start` with the environment that the new program should get.
///
/// # Safety
/// `given` must be null or a valid environment.
pub unsafe fn with_agent<T>(verdict: Verdict, given: Strings, start: impl FnOnce(Strings) -> T) -> T {
    let Some(process) = process::current().filter(|_| verdict != Verdict::Untouched) else { return start(given) };
    // SAFETY: the caller vouches for it.
    let environment = Environment(unsafe { strings(given) });
    let wanted = verdict == Verdict::Join;
    if if wanted { environment.is_complete(process) } else { !environment.has_agent() } {
        return start(given);
    }
    let pointers_len = (environment.0.len() + 3) * size_of::<usize>();
    with_scratch(pointers_len + environment.preloads().len() + 2 * sys::PATH_BYTES, |memory| {
        let rebuilt = memory.split_at_mut_checked(pointers_len).and_then(|(pointers, text)| {
            rebuild(&environment, wanted.then_some(process), pointers, text)?;
            Some(pointers.as_ptr().cast())
        });
        start(rebuilt.unwrap_or(given))
    })
}

fn rebuild(given: &Environment, ours: Option<&Process>, mut pointers: &mut [u8], mut text: &mut [u8]) -> Option<()> {
    let mut push = |entry: *const c_char| append(&mut pointers, &(entry as usize).to_ne_bytes());
    let is_ours =
        |entry| [PRELOAD, session::VARIABLE.to_bytes()].iter().any(|n| Environment::value_in(entry, n).is_some());
    given.0.iter().copied().filter(|&entry| !is_ours(entry)).try_for_each(&mut push)?;

    if ours.is_some() || other_preloads(given.preloads()).next().is_some() {
        push(text.as_ptr().cast())?;
        [PRELOAD, b"="].iter().try_for_each(|part| append(&mut text, part))?;
        given.write_preloads(ours, |part| append(&mut text, part))?;
        append(&mut text, b"\0")?;
    }
    if let Some(process) = ours {
        push(join(text, &[session::VARIABLE.to_bytes(), b"=", process.session()])?.as_ptr())?;
    }
    push(ptr::null())
}

/// Runs `start` with a shell command that does the same as `command`, under the agent. `system` and `popen` take no
/// environment, so if ours has lost the variables, the shell is told to set them and start over.
///
/// # Safety
/// `command` must be null or a C string, and `given` null or a valid environment.
pub unsafe fn with_shell_command<T>(
    command: *const c_char,
    given: Strings,
    start: impl FnOnce(*const c_char) -> T,
) -> T {
    // SAFETY: the caller vouches for both.
    let (environment, script) = unsafe { (Environment(strings(given)), text(command).to_bytes()) };
    // SAFETY: the caller vouches for it.
    let (verdict, _) = unsafe { judge(Executable::path(c"/bin/sh"), given) };
    if verdict == Verdict::Omit {
        // SAFETY: an entry that names the agent was made at run time, and so is writable.
        unsafe { environment.blank_out_agent() };
    }
    let needs_agent = |process| verdict == Verdict::Join && !environment.is_complete(process) && !command.is_null();
    let Some(process) = process::current().filter(|&process| needs_agent(process)) else { return start(command) };
    const QUOTE: &[u8] = br"'\''";
    with_scratch((script.len() + environment.preloads().len() + 2 * sys::PATH_BYTES) * QUOTE.len(), |memory| {
        let mut rest = &mut *memory;
        let mut write = |bytes: &[u8], quoted: bool| {
            bytes.chunks(1).try_for_each(|byte| append(&mut rest, if quoted && byte == b"'" { QUOTE } else { byte }))
        };
        let written = (|| {
            [b"export ", PRELOAD, b"='"].iter().try_for_each(|part| write(part, false))?;
            environment.write_preloads(Some(process), |part| write(part, true))?;
            [b"' ", session::VARIABLE.to_bytes(), b"='"].iter().try_for_each(|part| write(part, false))?;
            write(process.session(), true)?;
            write(b"'; exec /bin/sh -c '", false)?;
            write(script, true)?;
            write(b"' sh\0", false)
        })();
        start(written.and_then(|()| CStr::from_bytes_until_nul(memory).ok()).map_or(command, CStr::as_ptr))
    })
}
