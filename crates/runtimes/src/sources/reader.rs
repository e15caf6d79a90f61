//! The text at a path, which may lead into a zip archive as `app.pyz/tool/cli.py` does.

use std::fs::{File, Metadata};
use std::io::{self, BufReader, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use binary::Files;
use zip::ZipArchive;
use zip::result::ZipError;

const MAX_BYTES: u64 = 16 << 20;

/// What tells one state of a file from the next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    /// When it was last written or moved into place. Unlike `modified`, no tool can set this back.
    pub changed: SystemTime,
    pub modified: SystemTime,
    pub len: u64,
    inode: u64,
}

impl Stamp {
    /// That of the file, or of the archive that holds it.
    pub fn of(files: &dyn Files, path: &Path) -> Option<Self> {
        match files.metadata(Some(path).filter(|path| !is_label(path))?) {
            Err(error) if error.kind() == ErrorKind::NotADirectory => Self::new(&archive_of(files, path)?.1),
            metadata => Self::new(&metadata.ok()?),
        }
    }

    fn new(file: &Metadata) -> Option<Self> {
        let changed = Duration::new(file.ctime().try_into().unwrap_or(0), file.ctime_nsec().try_into().ok()?);
        let (changed, modified) = (UNIX_EPOCH.checked_add(changed)?, file.modified().ok()?);
        Some(Self { changed, modified, len: file.len(), inode: file.ino() })
    }
}

/// Python names code that has no file `<string>`, `<frozen os>` and the like.
pub fn is_label(path: &Path) -> bool {
    let bytes = path.as_os_str().as_bytes();
    bytes.is_empty() || (bytes.starts_with(b"<") && bytes.ends_with(b">"))
}

#[derive(Default)]
pub struct Reader {
    /// The one that was read last, since its directory may list thousands of files.
    archive: Option<(Stamp, ZipArchive<BufReader<File>>)>,
}

impl Reader {
    /// The text, or a phrase that says why there is none.
    pub fn read(&mut self, files: &dyn Files, path: &Path) -> Result<Vec<u8>, String> {
        if path.as_os_str().as_bytes().starts_with(b"<frozen ") {
            return Err("the module is built into the interpreter".into());
        } else if is_label(path) {
            return Err("the code was compiled from a string, not from a file".into());
        }
        let is_special =
            ["/dev", "/proc", "/sys"].iter().any(|folder| path.starts_with(folder)) && !path.starts_with("/dev/shm");
        let text = match is_special {
            true => files.metadata(path).and(Err(ErrorKind::InvalidInput.into())),
            false => files.read(path, MAX_BYTES).or_else(|error| match error.kind() {
                ErrorKind::NotADirectory => self.read_member(files, path),
                _ => Err(error),
            }),
        };
        text.map_err(|error| match error.kind() {
            ErrorKind::InvalidInput => "it is not a regular file".into(),
            ErrorKind::FileTooLarge => format!("the file is larger than {} MiB", MAX_BYTES >> 20),
            ErrorKind::InvalidData => "the module was imported from an archive that could not be read".into(),
            ErrorKind::NotFound | ErrorKind::NotADirectory => super::NOT_FOUND.into(),
            kind => format!("the file could not be read: {kind}"),
        })
    }

    fn read_member(&mut self, files: &dyn Files, path: &Path) -> io::Result<Vec<u8>> {
        let (archive_path, metadata) = archive_of(files, path).ok_or(ErrorKind::NotFound)?;
        let stamp = Stamp::new(&metadata).ok_or(ErrorKind::NotFound)?;
        let archive = match self.archive.take().filter(|(known, _)| *known == stamp) {
            Some((_, archive)) => archive,
            None => ZipArchive::new(BufReader::new(files.open(archive_path)?)).or(Err(ErrorKind::InvalidData))?,
        };
        let (_, archive) = self.archive.insert((stamp, archive));
        let name = path.strip_prefix(archive_path).ok().and_then(Path::to_str).ok_or(ErrorKind::NotFound)?;
        let member = archive.by_name(name).map_err(|error| match error {
            ZipError::FileNotFound => ErrorKind::NotFound,
            _ => ErrorKind::InvalidData,
        })?;
        let mut text = Vec::new();
        member.take(MAX_BYTES + 1).read_to_end(&mut text).or(Err(ErrorKind::InvalidData))?;
        if text.len() as u64 > MAX_BYTES { Err(ErrorKind::FileTooLarge.into()) } else { Ok(text) }
    }
}

/// The regular file that stands where `path` has a folder.
fn archive_of<'a>(files: &dyn Files, path: &'a Path) -> Option<(&'a Path, Metadata)> {
    let nearest = path.ancestors().skip(1).find_map(|place| Some((place, files.metadata(place).ok()?)));
    nearest.filter(|(_, metadata)| metadata.is_file())
}
