//! Measuring the layout of a PyPy build, by running that build on a small script. Each is measured once and cached.

mod code_map;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};
use std::{env, fs, thread};

use walk::elf::Segments;
use walk::hash;
use walk::pypy::Layout;

use crate::process::procfs;
use crate::{Owner, agent_file, disk, launch, mapped};

pub(crate) use code_map::CodeMap;

const PROBE: &str = include_str!("probe.py");
/// The probe takes a third of a second.
const PROBE_SECONDS: u32 = 20;

/// A layout, or why there is none. It is empty while the probe runs.
pub(crate) type Calibration = Arc<OnceLock<Result<Layout, String>>>;

/// By the identity of the library.
#[derive(Default)]
pub(crate) struct Calibrations(HashMap<u64, Calibration>);

/// Whether this file is PyPy's library.
pub fn is_library(path: &Path) -> bool {
    name_starts(path, "libpypy")
}

pub(crate) fn is_probe(pid: u32) -> bool {
    procfs::command(pid).last().is_some_and(|word| word == PROBE)
}

fn name_starts(path: &Path, start: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(start.as_bytes()))
}

/// If `program` is a PyPy that has not been seen before, measures it now, so that even its first samples have frames.
pub fn prepare(program: &OsStr) {
    let found = launch::find_program(program).and_then(|path| fs::canonicalize(path).ok());
    let Some(executable) = found.filter(|path| name_starts(path, "pypy")) else { return };
    let Ok(file) = fs::metadata(&executable) else { return };
    let stamp = hash::bytes(hash::mix(file.ino(), file.ctime() as u64), executable.as_os_str().as_bytes());
    if let Some(seen) = cache_path(stamp, "seen").filter(|seen| !seen.exists())
        && probe(&executable, None).is_ok()
    {
        let _ = fs::write(seen, "");
    }
}

impl Calibrations {
    /// Never waits: a build that is not in the cache is measured on another thread.
    pub fn get(
        &mut self,
        identity: u64,
        launchers: impl FnOnce() -> Vec<PathBuf>,
        owner: Option<Owner>,
    ) -> Calibration {
        let begin = || {
            let calibration = Calibration::default();
            let cached = cache_path(identity, "layout").and_then(|path| fs::read_to_string(path).ok());
            if let Some(layout) = cached.and_then(|text| Layout::parse(&text)) {
                calibration.get_or_init(|| Ok(layout));
                return calibration;
            }
            let (result, launchers) = (calibration.clone(), launchers());
            let work = move || _ = result.set(calibrate(identity, &launchers, owner.as_ref()));
            if let Err(error) = thread::Builder::new().name("calibration".into()).spawn(work) {
                calibration.get_or_init(|| Err(error.to_string()));
            }
            calibration
        };
        self.0.entry(identity).or_insert_with(begin).clone()
    }
}

/// Programs that may be this library's own launcher. One that merely embeds it must never be run a second time.
pub(crate) fn launchers(library: &Path, executable: &Path) -> Vec<PathBuf> {
    let beside =
        library.ancestors().skip(1).take(3).flat_map(|folder| [folder.join("pypy3"), folder.join("bin/pypy3")]);
    let is_renamed = name_starts(executable, "python");
    let own = (is_renamed || name_starts(executable, "pypy")).then(|| executable.to_owned());
    own.into_iter().chain(beside).filter(|path| path.is_file()).collect()
}

fn calibrate(identity: u64, launchers: &[PathBuf], owner: Option<&Owner>) -> Result<Layout, String> {
    let mut failure = None;
    for launcher in launchers {
        match probe(launcher, owner) {
            Ok((measured, layout)) if measured == identity => return Ok(layout),
            Ok(_) => {}
            Err(reason) => _ = failure.get_or_insert(reason),
        }
    }
    Err(failure.unwrap_or_else(|| "no pypy3 executable that uses this library was found beside it".into()))
}

/// The identity of the library that `launcher` loads, and its layout. Another user's is not trusted with the cache.
fn probe(launcher: &Path, owner: Option<&Owner>) -> Result<(u64, Layout), String> {
    let output =
        run_probe(launcher, owner).map_err(|error| format!("{} could not be run: {error}", launcher.display()))?;
    let text = String::from_utf8_lossy(&output);
    let failure = || format!("the probe says: {}", text.lines().last().unwrap_or("nothing"));
    let layout = Layout::parse(&text).ok_or_else(failure)?;
    let _disguise = owner.map(Owner::disguise);
    let library = output.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"library "));
    let identity = library.and_then(|path| identity_of(OsStr::from_bytes(path).as_ref())).ok_or_else(failure)?;
    if let Some(path) = owner.is_none().then(|| cache_path(identity, "layout")).flatten() {
        let _ = disk::write_at_once(&path, text.as_bytes(), 0o600);
    }
    Ok((identity, layout))
}

fn run_probe(launcher: &Path, owner: Option<&Owner>) -> std::io::Result<Vec<u8>> {
    let (mut reader, writer) = std::io::pipe()?;
    let mut command = Command::new(launcher);
    command.args(["--jit", "off", "-E", "-S", "-c", PROBE]).env_clear().current_dir("/").process_group(0);
    owner.iter().for_each(|owner| _ = command.uid(owner.user).gid(owner.group));
    command.envs(env::var_os("LD_LIBRARY_PATH").map(|folders| ("LD_LIBRARY_PATH", folders)));
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    // SAFETY: `alarm` may be called between `fork` and `exec`.
    unsafe {
        command.pre_exec(|| {
            libc::alarm(PROBE_SECONDS);
            Ok(())
        })
    };
    let mut child = command.spawn()?;
    drop(command);
    let mut output = Vec::new();
    let read = reader.read_to_end(&mut output);
    // The thread that reaps orphans may have been quicker.
    let _ = child.wait();
    read.map(|_| output)
}

fn identity_of(library: &Path) -> Option<u64> {
    let mapping = mapped::map(&mapped::open_regular(library)?)?;
    let file = &mapping[..];
    Segments::of_file(&file)?.identity(&file, |segment| segment.offset)
}

/// Beside the agent, in a folder that only this user can write to. Another probe's results have other names.
fn cache_path(key: u64, extension: &str) -> Option<PathBuf> {
    let name = format!("pypy-{:016x}.{extension}", hash::bytes(key, PROBE.as_bytes()));
    Some(agent_file::install().ok()?.with_file_name(name))
}
