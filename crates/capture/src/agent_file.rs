//! The agent on disk. Daemons and their children name it in `LD_PRELOAD` long after a recording has ended, so it stays
//! in a private cache, under a name made from its contents.

use std::env;
use std::fs::{self, DirBuilder, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use walk::session::AGENT_NAME;

use crate::{Error, disk, sys};

const AGENT: &[u8] = include_bytes!(env!("AGENT"));
const WRITABLE_BY_GROUP: u32 = 0o020;
const WRITABLE_BY_ALL: u32 = 0o002;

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
    // Looked at first too, so that root under `sudo` leaves nothing in the user's home.
    is_out_of_others_reach(folder).then_some(())?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder).ok()?;
    let metadata = fs::symlink_metadata(folder).ok()?;
    let is_private = metadata.is_dir()
        && metadata.uid() == sys::user_id()
        && metadata.mode() & (WRITABLE_BY_GROUP | WRITABLE_BY_ALL) == 0;
    if !is_private || !is_out_of_others_reach(folder) || !disk::allows_execution(folder) {
        return None;
    }
    let path = folder.join(name);
    if fs::read(&path).is_ok_and(|bytes| bytes == AGENT) {
        return Some(path);
    }
    disk::write_at_once(&path, AGENT, 0o500).ok().map(|()| path)
}

/// Whoever can rename a folder on the way can swap the agent for code of their own.
fn is_out_of_others_reach(folder: &Path) -> bool {
    // In a user namespace, root's files seem to be nobody's.
    let trusted = [Some(0), Some(sys::user_id()), fs::metadata("/").ok().map(|root| root.uid())];
    let is_safe = |step: Metadata| {
        // A group with the owner's number is the owner's own.
        let others = WRITABLE_BY_ALL | if step.gid() == step.uid() { 0 } else { WRITABLE_BY_GROUP };
        let is_closed = step.is_symlink() || step.mode() & others == 0 || step.mode() & libc::S_ISVTX != 0;
        is_closed && trusted.contains(&Some(step.uid()))
    };
    let resolved = folder.ancestors().find_map(|step| step.canonicalize().ok()).unwrap_or_default();
    folder.ancestors().chain(resolved.ancestors()).filter_map(|step| step.symlink_metadata().ok()).all(is_safe)
}
