//! Measuring the layout of a PyPy build, by running that build on a small script. Each is measured once and cached.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::thread;

use walk::hash;
use walk::pypy::Layout;

use crate::locate::{Host, LoadedModule};

const PROBE: &str = include_str!("probe.py");

/// A layout, or why there is none. It is empty while the probe runs.
pub type Calibration = Arc<OnceLock<Result<Layout, String>>>;

/// By the identity of the library.
#[derive(Default)]
pub struct Calibrations(HashMap<u64, Calibration>);

fn name_starts(path: &Path, start: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(start.as_bytes()))
}

/// If `executable` is a PyPy that has not been seen before, measures it now.
pub fn prepare(executable: &Path, host: &dyn Host) {
    let Some(file) = name_starts(executable, "pypy").then(|| host.metadata(executable).ok()).flatten() else { return };
    let stamp = hash::bytes(hash::mix(file.ino(), file.ctime() as u64), executable.as_os_str().as_bytes());
    let seen = cache_name(stamp, "seen");
    if host.cached(&seen).is_none() && probe(executable, host).is_ok() {
        host.cache(&seen, "");
    }
}

impl Calibrations {
    /// Never waits: a build that is not in the cache is measured on another thread.
    pub fn get(&mut self, library: &LoadedModule, host: &Arc<dyn Host>) -> Calibration {
        let identity = library.identity;
        let begin = || {
            let calibration = Calibration::default();
            if let Some(layout) = host.cached(&cache_name(identity, "layout")).and_then(|text| Layout::parse(&text)) {
                calibration.get_or_init(|| Ok(layout));
                return calibration;
            }
            let (result, launchers, host) = (calibration.clone(), launchers(library, &**host), host.clone());
            let work = move || _ = result.set(calibrate(identity, &launchers, &*host));
            if let Err(error) = thread::Builder::new().name("calibration".into()).spawn(work) {
                calibration.get_or_init(|| Err(error.to_string()));
            }
            calibration
        };
        self.0.entry(identity).or_insert_with(begin).clone()
    }
}

/// Programs that may be this library's own launcher. One that merely embeds it must never be run a second time.
fn launchers(library: &LoadedModule, host: &dyn Host) -> Vec<PathBuf> {
    let folders = library.path.ancestors().skip(1).take(3);
    let beside = folders.flat_map(|folder| [folder.join("pypy3"), folder.join("bin/pypy3")]);
    let own = Some(library.executable_path).filter(|path| name_starts(path, "python") || name_starts(path, "pypy"));
    own.map(Path::to_owned).into_iter().chain(beside).filter(|path| host.is_file(path)).collect()
}

fn calibrate(identity: u64, launchers: &[PathBuf], host: &dyn Host) -> Result<Layout, String> {
    let mut failure = None;
    for launcher in launchers {
        match probe(launcher, host) {
            Ok((measured, layout)) if measured == identity => return Ok(layout),
            Ok(_) => log::debug!("{} uses another library", launcher.display()),
            Err(reason) => _ = failure.get_or_insert(reason),
        }
    }
    Err(failure.unwrap_or_else(|| "no pypy3 executable that uses this library was found beside it".into()))
}

/// The identity of the library that `launcher` loads, and its layout.
fn probe(launcher: &Path, host: &dyn Host) -> Result<(u64, Layout), String> {
    let output = host.run(launcher, &["--jit", "off", "-E", "-S", "-c", PROBE]);
    let output = output.map_err(|error| format!("{} could not be run: {error}", launcher.display()))?;
    let text = String::from_utf8_lossy(&output);
    log::debug!("the probe of {} says: {}", launcher.display(), text.replace('\n', "; "));
    let failure = || format!("the probe says: {}", text.lines().last().unwrap_or("nothing"));
    let layout = Layout::parse(&text).ok_or_else(failure)?;
    if !decodes_lines(&layout, &text) {
        return Err("a known chain of calls was read with the wrong lines".into());
    }
    let library = output.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"library "));
    let identity = library.and_then(|path| host.identity(OsStr::from_bytes(path).as_ref())).ok_or_else(failure)?;
    host.cache(&cache_name(identity, "layout"), &text);
    Ok((identity, layout))
}

/// Whether the probe's rows of `line FIRST_LINE POSITION LINE TABLE...` agree with our reading of each table.
fn decodes_lines(layout: &Layout, text: &str) -> bool {
    let agrees = |row: &str| {
        let mut words = row.split(' ');
        let mut number = || words.next()?.parse::<u32>().ok();
        let (first_line, position, line) = (number()?, number()?, number()?);
        let table = words.map(|byte| byte.parse().ok()).collect::<Option<Vec<u8>>>()?;
        Some(layout.line_ranges(&table, first_line).find(|range| position < range.end)?.line == Some(line))
    };
    let rows: Vec<_> = text.lines().filter_map(|row| row.strip_prefix("line ")).collect();
    !rows.is_empty() && rows.into_iter().all(|row| agrees(row) == Some(true))
}

/// Another probe's results have other names.
fn cache_name(key: u64, extension: &str) -> String {
    format!("pypy-{:016x}.{extension}", hash::bytes(key, PROBE.as_bytes()))
}
