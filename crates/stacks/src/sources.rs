//! Source files. Each is read when it is first sampled, so that the recording has the text that ran.

use std::fmt::Write;
use std::fs::{self, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use profile::{Builder, FileId, Source, SourceFile};
use rustc_hash::FxHashMap;

const MAX_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub struct File {
    pub id: FileId,
    /// Also when the recording is to have none.
    pub text: Option<Rc<[u8]>>,
}

/// Finds a file as a process in another mount namespace would. The handle need not be open for reading.
pub type Root = Rc<dyn Fn(&Path) -> io::Result<fs::File>>;

pub struct Sources {
    /// That of the process whose samples are being named.
    pub root: Option<Root>,
    keeps_text: bool,
    /// With the time and size that the file had, since a program may write a module anew and load it again.
    known: FxHashMap<PathBuf, (Option<(SystemTime, u64)>, File)>,
}

impl Sources {
    pub fn new(keeps_text: bool) -> Self {
        Self { root: None, keeps_text, known: FxHashMap::default() }
    }

    pub fn file(&mut self, builder: &mut Builder, path: &Path) -> File {
        let handle = self.root.as_ref().map(|find| find(path));
        let (place, metadata) = match &handle {
            _ if is_label(path) => (path.to_owned(), Err(io::ErrorKind::NotFound.into())),
            Some(Ok(handle)) => (format!("/proc/self/fd/{}", handle.as_raw_fd()).into(), handle.metadata()),
            Some(Err(error)) => (path.to_owned(), Err(error.kind().into())),
            None => (path.to_owned(), fs::metadata(path)),
        };
        let stamp = metadata.as_ref().ok().and_then(|file| Some((file.modified().ok()?, file.len())));
        if let Some((_, file)) = self.known.get(path).filter(|(known, _)| *known == stamp || stamp.is_none()) {
            return file.clone();
        }
        let text = read(path, &place, metadata);
        let source = match &text {
            _ if !self.keeps_text => Source::Unavailable("it was recorded with --no-source".into()),
            Ok(text) => Source::Bytes(text.clone()),
            Err(reason) => Source::Unavailable(reason.clone()),
        };
        let file =
            File { id: builder.file(SourceFile { path: path_text(path), source }), text: text.ok().map(Rc::from) };
        self.known.insert(path.to_owned(), (stamp, file.clone()));
        file
    }
}

/// Python names code that has no file `<string>`, `<frozen os>` and the like.
pub fn is_label(path: &Path) -> bool {
    let bytes = path.as_os_str().as_bytes();
    bytes.is_empty() || (bytes.starts_with(b"<") && bytes.ends_with(b">"))
}

fn read(path: &Path, place: &Path, metadata: io::Result<Metadata>) -> Result<Vec<u8>, String> {
    let is_special =
        ["/dev", "/proc", "/sys"].iter().any(|folder| path.starts_with(folder)) && !path.starts_with("/dev/shm");
    Err(match metadata {
        _ if path.as_os_str().as_bytes().starts_with(b"<frozen ") => "the module is built into the interpreter".into(),
        _ if is_label(path) => "the code was compiled from a string, not from a file".into(),
        Ok(file) if !file.is_file() || is_special => "it is not a regular file".into(),
        Ok(file) if file.len() > MAX_BYTES => format!("the file is larger than {} MiB", MAX_BYTES >> 20),
        Ok(_) => return fs::read(place).map_err(|error| format!("the file could not be read: {}", error.kind())),
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => "the module was imported from an archive".into(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => "the file was not found".into(),
        Err(error) => format!("the file could not be read: {}", error.kind()),
    })
}

pub fn path_text(path: &Path) -> String {
    text(path.as_os_str().as_bytes())
}

/// Bytes that are not UTF-8 become `\xNN`.
pub fn text(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        chunk.invalid().iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    }
    text
}
