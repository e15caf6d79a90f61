//! The agent on disk. Daemons and their children name it in `LD_PRELOAD` long after a recording has ended, so it stays
//! in a private cache, under a name made from its contents.

use std::ffi::CString;
use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{env, process};

use walk::session::AGENT_NAME;

use crate::{Error, sys};

const AGENT: &[u8] = include_bytes!(env!("AGENT"));
const WRITABLE_BY_OTHERS: u32 = 0o022;

pub fn install() -> Result<PathBuf, Error> {
    let name = format!("{AGENT_NAME}{:016x}.so", walk::hash::bytes(0, AGENT));
    folders().find_map(|folder| install_in(&folder, &name)).ok_or(Error::NoAgentFolder)
}

fn folders() -> impl Iterator<Item = PathBuf> {
    let under = |variable, rest: &str| env::var_os(variable).map(|base| Path::new(&base).join(rest));
    let private = format!("coresample-{}", sys::user_id());
    let chosen = [
        env::var_os("CORESAMPLE_CACHE").map(PathBuf::from),
        under("XDG_CACHE_HOME", "coresample"),
        under("HOME", ".cache/coresample"),
        under("XDG_RUNTIME_DIR", "coresample"),
        under("TMPDIR", &private),
    ];
    let fallbacks = ["/tmp", "/var/tmp", "/dev/shm"].map(|base| Path::new(base).join(&private));
    // The loader splits its list at spaces and colons, and expands names that start with a dollar sign.
    let suits_loader =
        |path: &PathBuf| path.is_absolute() && !path.as_os_str().as_bytes().iter().any(|b| b": $".contains(b));
    chosen.into_iter().flatten().chain(fallbacks).filter(suits_loader)
}

fn install_in(folder: &Path, name: &str) -> Option<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).ok()?;
    let metadata = fs::symlink_metadata(folder).ok()?;
    let is_private = metadata.is_dir() && metadata.uid() == sys::user_id() && metadata.mode() & WRITABLE_BY_OTHERS == 0;
    if !is_private || !allows_execution(folder) {
        return None;
    }
    let path = folder.join(name);
    if fs::read(&path).is_ok_and(|bytes| bytes == AGENT) {
        return Some(path);
    }
    // Ranks of a parallel job race to do this, on several hosts.
    let draft = folder.join(format!(".{name}.{}.{}", process::id(), sys::now_ns()));
    let file = File::options().write(true).create_new(true).mode(0o500).open(&draft);
    let written = file.and_then(|mut file| file.write_all(AGENT)).and_then(|()| fs::rename(&draft, &path));
    if written.is_err() {
        let _ = fs::remove_file(&draft);
    }
    written.ok().map(|()| path)
}

fn allows_execution(folder: &Path) -> bool {
    let Ok(path) = CString::new(folder.as_os_str().as_bytes()) else { return false };
    // SAFETY: it reads the path and writes one `statvfs`.
    unsafe { sys::filled(|status| libc::statvfs(path.as_ptr(), status)) }.is_ok_and(|s| s.f_flag & libc::ST_NOEXEC == 0)
}
