//! What a runtime needs of the process and of the recording in order to make frames.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;

use binary::Files;
use profile::Note;
use walk::cpython::Version;

use crate::locate::Host;
use crate::source_paths::SourcePaths;
use crate::sources::{Kind, SourceFile, Sources};

/// A program may write files without end, and the notes are stored anew with each that is added.
const MAX_NOTES_ON_SOURCES: usize = 32;

#[derive(Clone)]
pub struct Context {
    pub files: Arc<dyn Files>,
    pub host: Arc<dyn Host>,
    /// Where the process started.
    pub directory: Rc<Path>,
    /// It has loaded no code before this.
    pub born: SystemTime,
    /// The version of its CPython, once that is known.
    pub python: Rc<Cell<Option<Version>>>,
    pub shared: Rc<Shared>,
}

/// What all processes of a recording have in common.
pub struct Shared {
    pub source_paths: SourcePaths,
    pub sources: RefCell<Sources>,
    /// Those that have not been collected yet.
    pub notes: RefCell<Vec<Note>>,
    pub notes_on_sources: RefCell<Vec<Note>>,
}

impl Context {
    /// A file as it is now.
    pub fn file(&self, path: &Path) -> Rc<SourceFile> {
        self.shared.sources.borrow_mut().versions(&*self.files, path, Kind::Other).0.file.clone()
    }

    /// Where a source of compiled code is now, by the user's rules; or `path` itself.
    pub fn moved(&self, path: PathBuf) -> PathBuf {
        self.shared.source_paths.resolve(&*self.files, path)
    }

    pub fn note_on_source(&self, note: Note) {
        let mut given = self.shared.notes_on_sources.borrow_mut();
        if given.len() < MAX_NOTES_ON_SOURCES && !given.contains(&note) {
            given.push(note.clone());
            self.note(note);
        }
    }

    pub fn note(&self, note: Note) {
        let mut notes = self.shared.notes.borrow_mut();
        if !notes.contains(&note) {
            notes.push(note);
        }
    }
}
