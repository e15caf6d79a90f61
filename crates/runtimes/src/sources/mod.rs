//! Source files, in each version that a recording has met. One is read when it is first sampled, and again when code from
//! it is first sampled after it has changed.

mod outline;
mod qualified;
mod reader;

use std::cell::{Cell, OnceCell, RefCell};
use std::hash::{Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use binary::Files;
use binary::text::path_text;
use profile::Source;
use rustc_hash::FxHashMap;
use walk::hash;

pub use outline::{Outline, Span};
pub use qualified::QualifiedNames;
use reader::Reader;
pub use reader::{Stamp, is_label};

pub const NOT_FOUND: &str = "the file was not found";
/// A program may make up file names without end, or write one file over and over.
const MAX_KNOWN: usize = 1 << 14;
const MAX_VERSIONS: usize = 4;

/// One version of a file.
pub struct SourceFile {
    pub path: String,
    /// A hash of the path and the text.
    pub key: u64,
    /// False if the code was generated from the file, and so counts the lines of another text.
    pub(crate) has_lines: bool,
    text: RefCell<Source>,
}

impl SourceFile {
    /// A file whose text must not be shown, or cannot be. `reason` is a phrase.
    pub(crate) fn without_text(path: &Path, reason: &str) -> Self {
        Self::new(path, reason.as_bytes(), Source::Unavailable(reason.into()))
    }

    /// A template, or another file that the code was generated from.
    pub(crate) fn without_lines(path: &Path, reason: &str) -> Self {
        Self { has_lines: false, ..Self::without_text(path, reason) }
    }

    fn new(path: &Path, contents: &[u8], text: Source) -> Self {
        let key = hash::bytes(hash::bytes(0, path.as_os_str().as_bytes()), contents);
        Self { path: path_text(path), key, has_lines: true, text: text.into() }
    }

    /// Gives the text away, so that it need not stay in memory. A later call gets an empty one.
    pub fn take_text(&self) -> Source {
        match &mut *self.text.borrow_mut() {
            Source::Bytes(text) => Source::Bytes(std::mem::take(text)),
            unavailable => unavailable.clone(),
        }
    }
}

impl std::fmt::Debug for SourceFile {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.path.fmt(f)
    }
}

impl PartialEq for SourceFile {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for SourceFile {}

impl Hash for SourceFile {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key.hash(state);
    }
}

/// What is remembered of a file as it once was.
pub struct Version {
    pub file: Rc<SourceFile>,
    /// Missing if there was no such file.
    pub stamp: Option<Stamp>,
    /// When it was last found to be current.
    pub seen: Cell<SystemTime>,
    /// Of a Python file that could be read.
    pub outline: Option<Outline>,
    names: OnceCell<QualifiedNames>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Python,
    Other,
}

pub struct Sources {
    keeps_text: bool,
    reader: Reader,
    /// Oldest first.
    known: FxHashMap<(PathBuf, Kind), Vec<Rc<Version>>>,
}

impl Sources {
    pub fn new(keeps_text: bool) -> Self {
        Self { keeps_text, reader: Reader::default(), known: FxHashMap::default() }
    }

    /// The file as it is now, or as it last was if it is gone; and the versions before that, oldest first.
    pub fn versions(&mut self, files: &dyn Files, path: &Path, kind: Kind) -> (Rc<Version>, Vec<Rc<Version>>) {
        // There is nothing to remember of a name that leads to no file.
        if is_label(path) {
            return (Rc::new(self.read(files, path, kind, None)), Vec::new());
        }
        if self.known.len() >= MAX_KNOWN {
            self.known.clear();
        }
        let (stamp, key) = (Stamp::of(files, path), (path.to_owned(), kind));
        let mut earlier = self.known.remove(&key).unwrap_or_default();
        let current = earlier.pop_if(|last| last.stamp == stamp || stamp.is_none());
        let current = current.unwrap_or_else(|| Rc::new(self.read(files, path, kind, stamp)));
        current.seen.set(SystemTime::now());
        earlier.drain(..earlier.len().saturating_sub(MAX_VERSIONS - 1));
        self.known.insert(key, earlier.iter().chain([&current]).cloned().collect());
        (current, earlier)
    }

    /// Whether there is a Python file at `path`, or was one when it was last asked for.
    pub fn is_or_was(&self, files: &dyn Files, path: &Path) -> bool {
        Stamp::of(files, path).is_some() || self.known.contains_key(&(path.to_owned(), Kind::Python))
    }

    /// The names in a version. There are none if it was replaced before they were first asked for.
    pub fn names<'a>(&mut self, files: &dyn Files, path: &Path, version: &'a Version) -> &'a QualifiedNames {
        version.names.get_or_init(|| {
            let text = self.reader.read(files, path).ok().filter(|_| Stamp::of(files, path) == version.stamp);
            QualifiedNames::scan(&text.unwrap_or_default())
        })
    }

    fn read(&mut self, files: &dyn Files, path: &Path, kind: Kind, stamp: Option<Stamp>) -> Version {
        let text = self.reader.read(files, path);
        let outline = text.as_deref().ok().filter(|_| kind == Kind::Python).map(Outline::of);
        let contents = text.as_ref().map_or_else(|reason| reason.as_bytes(), Vec::as_slice);
        let mut file = SourceFile::new(path, contents, Source::Unavailable(profile::NO_SOURCE.into()));
        if self.keeps_text {
            file.text = text.map_or_else(Source::Unavailable, Source::Bytes).into();
        }
        Version { file: file.into(), stamp, seen: SystemTime::now().into(), outline, names: OnceCell::new() }
    }
}
