//! Where an export goes. A file is replaced only once its successor is complete.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Read, Stdout, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use profile::recording::MAGIC;
use tempfile::NamedTempFile;

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

pub enum Destination {
    Stdout(Stdout),
    /// A device or a pipe, which cannot be replaced.
    Stream(File),
    File {
        draft: NamedTempFile,
        path: PathBuf,
    },
}

impl Destination {
    pub fn open(path: &Path) -> io::Result<Self> {
        let existing = match OpenOptions::new().append(true).open(path) {
            Ok(file) => Some(file),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let metadata = existing.as_ref().map(File::metadata).transpose()?;
        // `/dev/stdout` leads to a regular file when it is redirected, but the shell holds that one open.
        let is_descriptor = path.starts_with("/dev/fd") || path.parent() == Some(Path::new("/dev"));
        if let Some(stream) = existing.filter(|_| is_descriptor || metadata.as_ref().is_some_and(|it| !it.is_file())) {
            return Ok(Self::Stream(stream));
        }
        if is_recording(path) {
            return Err(io::Error::other("it is a recording; give -o another name"));
        }

        let path = follow_links(path);
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        fs::metadata(folder)?;
        let mut builder = tempfile::Builder::new();
        let draft = builder.prefix(".coresample-").permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
        if let Some(metadata) = metadata {
            draft.as_file().set_permissions(metadata.permissions())?;
        }
        Ok(Self::File { draft, path })
    }

    pub fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::Stdout(stdout) => stdout,
            Self::Stream(file) => file,
            Self::File { draft, .. } => draft.as_file_mut(),
        }
    }

    /// Without this, a file stays as it was.
    pub fn commit(self) -> io::Result<()> {
        if let Self::File { draft, path } = self {
            draft.persist(path)?;
        }
        Ok(())
    }
}

fn is_recording(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == MAGIC
}

/// Unlike `canonicalize`, this also works where the last link's target is still to be made.
fn follow_links(path: &Path) -> PathBuf {
    let target = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), target).take(MAX_LINKS).last().unwrap_or_default()
}
