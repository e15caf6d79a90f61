//! What a runtime may do on behalf of a profiled process, beyond reading its files.

use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use runtimes::Locators;
use runtimes::locate::Host;

use crate::process::procfs::Mappings;
use crate::{TargetFiles, agent_file, disk, launch, sys};

const PROBE_SECONDS: u32 = 20;
/// It is in the environment of the programs that runtimes run, so that they are not taken for the user's.
const PROBE_MARK: (&str, &str) = ("CORESAMPLE_PROBE", "1");

impl Host for TargetFiles {
    fn run(&self, program: &Path, arguments: &[&str]) -> io::Result<Vec<u8>> {
        // A process in a container must not get us to run some user's file outside it.
        if self.is_confined && ![0, sys::user_id()].contains(&fs::metadata(program)?.uid()) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        log::debug!("running {} as a probe", program.display());
        let (mut reader, writer) = io::pipe()?;
        let mut command = Command::new(program);
        command.args(arguments).env_clear().envs([PROBE_MARK]).current_dir("/").process_group(0);
        self.owner.iter().for_each(|owner| _ = command.uid(owner.user).gid(owner.group));
        command.envs(std::env::var_os("LD_LIBRARY_PATH").map(|folders| ("LD_LIBRARY_PATH", folders)));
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

    fn identity(&self, library: &Path) -> Option<u64> {
        let mapping = crate::mapped::map(&self.open_in_our_root(library).ok()?)?;
        let file = &mapping[..];
        walk::elf::Segments::of_file(&file)?.identity(&file, |segment| segment.offset)
    }

    fn cached(&self, name: &str) -> Option<String> {
        fs::read_to_string(cache_path(name)?).ok()
    }

    /// What another user's program has said is not trusted with the cache.
    fn cache(&self, name: &str, text: &str) {
        if let Some(path) = cache_path(name).filter(|_| self.owner.is_none())
            && let Err(error) = disk::write_at_once(&path, text.as_bytes(), 0o600)
        {
            log::debug!("{} could not be written: {error}", path.display());
        }
    }

    fn keep(&self, bytes: Vec<u8>) -> &'static [u8] {
        crate::spill::keep(bytes).unwrap_or_else(|bytes| bytes.leak())
    }

    fn born(&self) -> Option<SystemTime> {
        self.born
    }

    fn directory(&self) -> Option<PathBuf> {
        fs::read_link(format!("/proc/{}/cwd", self.pid)).ok()
    }

    fn mapped_paths(&self) -> Vec<PathBuf> {
        Mappings::of(self.pid).0.into_iter().map(|mapping| mapping.path).collect()
    }

    fn is_own(&self, file: &Metadata) -> bool {
        file.uid() == self.owner.as_ref().map_or_else(sys::user_id, |owner| owner.user)
    }
}

/// Beside the agent, in a folder that only this user can write to.
fn cache_path(name: &str) -> Option<PathBuf> {
    Some(agent_file::install().ok()?.with_file_name(name))
}

/// Lets runtimes get ready for a program, so that even its first samples have the interpreter's frames.
pub fn prepare_runtimes(program: &std::ffi::OsStr) {
    if let Some(executable) = launch::find_program(program).and_then(|path| fs::canonicalize(path).ok()) {
        Locators::default().prepare(&executable, &TargetFiles::default());
    }
}

pub(crate) fn is_probe(pid: u32) -> bool {
    let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    environment.split(|&byte| byte == 0).any(|entry| entry.starts_with(PROBE_MARK.0.as_bytes()))
}
