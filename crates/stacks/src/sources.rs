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
use walk::hash;

const MAX_BYTES: u64 = 16 << 20;

/// Finds a file as a process in another mount namespace would. The handle need not be open for reading.
pub type Root = Rc<dyn Fn(&Path) -> io::Result<fs::File>>;

pub struct Sources {
    /// That of the process whose samples are being named.
    pub root: Option<Root>,
    keeps_text: bool,
    /// With the time and size that the file had, since a program may write a module anew and load it again.
    known: FxHashMap<PathBuf, (Option<(SystemTime, u64)>, FileId)>,
    /// By a hash of the path and the text, which does not stay in memory.
    by_contents: FxHashMap<u64, FileId>,
}

impl Sources {
    pub fn new(keeps_text: bool) -> Self {
        Self { root: None, keeps_text, known: FxHashMap::default(), by_contents: FxHashMap::default() }
    }

    pub fn file(&mut self, builder: &mut Builder, path: &Path) -> FileId {
        let (_handle, place, metadata) = self.locate(path);
        let stamp = metadata.as_ref().ok().and_then(|file| Some((file.modified().ok()?, file.len())));
        if let Some(&(_, id)) = self.known.get(path).filter(|(known, _)| *known == stamp || stamp.is_none()) {
            return id;
        }
        let text = read(path, &place, metadata);
        let of_path = hash::bytes(0, path.as_os_str().as_bytes());
        let contents = hash::bytes(of_path, text.as_ref().map_or_else(|reason| reason.as_bytes(), Vec::as_slice));
        let source = match text {
            _ if !self.keeps_text => Source::Unavailable("it was recorded with --no-source".into()),
            Ok(text) => Source::Bytes(text),
            Err(reason) => Source::Unavailable(reason),
        };
        let new = || builder.new_file(SourceFile { path: path_text(path), source });
        let id = *self.by_contents.entry(contents).or_insert_with(new);
        self.known.insert(path.to_owned(), (stamp, id));
        id
    }

    /// Also when the recording is to have none.
    pub fn text(&self, path: &Path) -> Option<Vec<u8>> {
        let (_handle, place, metadata) = self.locate(path);
        read(path, &place, metadata).ok()
    }

    /// Keeps the files that have a new id.
    pub fn renumber(&mut self, new_id: impl Fn(FileId) -> Option<FileId>) {
        let renumber = |id: &mut FileId| new_id(*id).map(|new| *id = new).is_some();
        self.known.retain(|_, (_, id)| renumber(id));
        self.by_contents.retain(|_, id| renumber(id));
    }

    /// The path at which we can read the file, for as long as the handle is open.
    fn locate(&self, path: &Path) -> (Option<fs::File>, PathBuf, io::Result<Metadata>) {
        match self.root.as_ref().map(|find| find(path)) {
            _ if is_label(path) => (None, path.to_owned(), Err(io::ErrorKind::NotFound.into())),
            Some(Ok(handle)) => {
                let (place, metadata) = (format!("/proc/self/fd/{}", handle.as_raw_fd()), handle.metadata());
                (Some(handle), place.into(), metadata)
            }
            Some(Err(error)) => (None, path.to_owned(), Err(error)),
            None => (None, path.to_owned(), fs::metadata(path)),
        }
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
