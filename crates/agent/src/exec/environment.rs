//! Adding our variables to a new program's environment, or taking them out, without touching the heap.

use core::cell::Cell;
use core::ffi::{CStr, c_char};
use core::ptr;

use walk::session::{self, other_preloads};

use super::text;
use crate::libc_next::Strings;
use crate::process::{self, Process};
use crate::sys;
use crate::text::{append, join};
use crate::thread::Thread;

const PRELOAD: &[u8] = b"LD_PRELOAD";

/// Memory for one call. The thread remembers it, because after `vfork` a successful `exec` never comes back to free it.
pub struct Scratch(Cell<(usize, usize)>);

impl Scratch {
    fn free(&self) {
        let (address, len) = self.0.take();
        if len > 0 {
            // SAFETY: we mapped it, and the call that used it is over.
            unsafe { sys::unmap(address, len) };
        }
    }
}

/// Runs `call` with `len` zeroed bytes, or with none if they cannot be had.
fn with_scratch<T>(len: usize, call: impl FnOnce(&mut [u8]) -> T) -> T {
    let own = Scratch(Cell::default());
    let scratch = Thread::current().map_or(&own, |thread| &thread.scratch);
    scratch.free();
    let Some(memory) = sys::map_private(len) else { return call(&mut []) };
    scratch.0.set((memory.as_ptr() as usize, len));
    // SAFETY: the mapping is new, and this long.
    let result = call(unsafe { core::slice::from_raw_parts_mut(memory.as_ptr(), len) });
    scratch.free();
    result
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

    /// A profiler that runs under ours has named its own session, and is left alone.
    fn is_anothers(&self, process: &Process) -> bool {
        self.value(session::VARIABLE.to_bytes()).is_some_and(|session| session != process.session())
    }

    fn is_complete(&self) -> bool {
        self.has_agent() && self.value(session::VARIABLE.to_bytes()).is_some()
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

    /// The program's own preloads stay first.
    fn write_preloads(&self, agent: Option<&'a [u8]>, mut write: impl FnMut(&[u8]) -> Option<()>) -> Option<()> {
        let mut paths = other_preloads(self.preloads()).chain(agent).enumerate();
        paths.try_for_each(|(index, path)| write(if index == 0 { b"" } else { b":" }).and_then(|()| write(path)))
    }
}

/// After a change of user or root, the file may be out of reach.
fn can_pass_on(process: &Process) -> bool {
    process.is_recording() && sys::can_access(process.agent_path(), libc::R_OK)
}

/// Runs `start` with the environment that the new program should get.
///
/// # Safety
/// `given` must be null or a valid environment.
pub unsafe fn with_agent<T>(
    can_load: impl FnOnce() -> Option<bool>,
    given: Strings,
    start: impl FnOnce(Strings) -> T,
) -> T {
    // SAFETY: the caller vouches for it.
    let environment = Environment(unsafe { strings(given) });
    let Some(process) = process::current().filter(|process| !environment.is_anothers(process)) else {
        return start(given);
    };
    let Some(can_load) = can_load() else { return start(given) };
    let wanted = can_load && can_pass_on(process);
    if !wanted {
        process.count_unsampled_program();
    }
    if if wanted { environment.is_complete() } else { !environment.has_agent() } {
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
        given.write_preloads(ours.map(|process| process.agent_path().to_bytes()), |part| append(&mut text, part))?;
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
    if process::current().is_some_and(|process| !sys::can_access(process.agent_path(), libc::R_OK)) {
        // SAFETY: an entry that names the agent was made at run time, and so is writable.
        unsafe { environment.blank_out_agent() };
    }
    let needs_agent = |process: &&Process| !environment.is_complete() && !environment.is_anothers(process);
    let Some(process) = process::current().filter(needs_agent).filter(|p| !command.is_null() && can_pass_on(p)) else {
        return start(command);
    };
    const QUOTE: &[u8] = br"'\''";
    with_scratch((script.len() + environment.preloads().len() + 2 * sys::PATH_BYTES) * QUOTE.len(), |memory| {
        let mut rest = &mut *memory;
        let mut write = |bytes: &[u8], quoted: bool| {
            bytes.chunks(1).try_for_each(|byte| append(&mut rest, if quoted && byte == b"'" { QUOTE } else { byte }))
        };
        let written = (|| {
            [b"export ", PRELOAD, b"='"].iter().try_for_each(|part| write(part, false))?;
            environment.write_preloads(Some(process.agent_path().to_bytes()), |part| write(part, true))?;
            [b"' ", session::VARIABLE.to_bytes(), b"='"].iter().try_for_each(|part| write(part, false))?;
            write(process.session(), true)?;
            write(b"'; exec /bin/sh -c '", false)?;
            write(script, true)?;
            write(b"' sh\0", false)
        })();
        start(written.and_then(|()| CStr::from_bytes_until_nul(memory).ok()).map_or(command, CStr::as_ptr))
    })
}
