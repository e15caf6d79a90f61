//! The agent on disk. Daemons and their children name it in `LD_PRELOAD` long after a recording has ended, so it stays
//! in a private cache, under a name made from its contents. It is never replaced: on NFS, a process on another host
//! that has the old file mapped would die of `SIGBUS`.

use std::fs::{self, DirBuilder, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, io};

use protocol::session::AGENT_NAME;
use walk::loadable::Needs;

pub use crate::agent_symbols::Exports;
use crate::agent_symbols::needed_glibc;
use crate::{Error, disk, launch, sys};

const AGENT: &[u8] = include_bytes!(env!("AGENT"));
const WRITABLE_BY_GROUP: u32 = 0o020;
const WRITABLE_BY_ALL: u32 = 0o002;

/// A damaged file stays, and the agent takes the next of this many names.
const NAMES: u32 = 8;

pub fn install() -> Result<PathBuf, Error> {
    static PATH: OnceLock<Option<PathBuf>> = OnceLock::new();
    PATH.get_or_init(|| install_with(Exports::NoAllocator).ok()).clone().ok_or(Error::NoAgentFolder)
}

pub fn install_with(exports: Exports) -> Result<PathBuf, Error> {
    let agent = exports.apply(AGENT).expect("the agent has its sections");
    let try_folder = |folder: PathBuf| {
        install_in(&folder, &agent).inspect_err(|error| log::debug!("no agent in {}: {error}", folder.display())).ok()
    };
    folders().find_map(try_folder).ok_or(Error::NoAgentFolder)
}

pub(crate) fn folder() -> Result<PathBuf, Error> {
    install().map(|agent| agent.parent().unwrap_or(&agent).to_owned())
}

/// The agent was built along with this program, so our own loader will do for it.
pub(crate) fn needs() -> Needs {
    Needs { glibc_minor: needed_glibc(AGENT).unwrap_or(0), known_loader: launch::own_loader().unwrap_or(0) }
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

fn install_in(folder: &Path, agent: &[u8]) -> io::Result<PathBuf> {
    let require = |condition: bool, flaw| if condition { Ok(()) } else { Err(io::Error::other(flaw)) };
    // Looked at first too, so that root under `sudo` leaves nothing in the user's home.
    require(is_out_of_others_reach(folder), "others can swap it")?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let metadata = fs::symlink_metadata(folder)?;
    let is_private = metadata.is_dir()
        && metadata.uid() == sys::user_id()
        && metadata.mode() & (WRITABLE_BY_GROUP | WRITABLE_BY_ALL) == 0;
    require(is_private && is_out_of_others_reach(folder), "it is not private")?;
    require(disk::allows_execution(folder), "its mount forbids execution")?;

    let hash = walk::hash::bytes(0, agent);
    for number in 0..NAMES {
        let path = folder.join(format!("{AGENT_NAME}{:016x}.so", hash.wrapping_add(number.into())));
        if path.symlink_metadata().is_err() {
            // Another rank may win the race, and then its file does as well.
            disk::write_new(&path, agent, 0o500).or_else(|error| path.symlink_metadata().map(drop).or(Err(error)))?;
        }
        if fs::read(&path).is_ok_and(|bytes| bytes == agent) {
            return Ok(path);
        }
        log::debug!("{} is damaged", path.display());
    }
    Err(io::Error::other("every copy there is damaged"))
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
