//! Finding the text that Python code was compiled from, or the reason why none can be shown.
//!
//! Python keeps only a path, and the file there may have been replaced, may be a template that the code was generated from,
//! or may lie in another folder. So the code's [`Shape`] must fit the text: loosely if the file is older than the process,
//! and otherwise exactly.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use binary::text::path_text;
use profile::Note;

use super::bytecode_file;
use super::shape::{Fit, Shape};
use crate::context::Context;
use crate::sources::{self, Kind, QualifiedNames, SourceFile, Stamp, Version};

const CHANGED: &str = "the file has changed since it was imported";
const OTHER_TEXT: &str = "the code that ran was compiled from another text";
const GENERATED: &str = "the code that ran was generated from it, and has lines of its own";
const OTHER_FOLDER: &str = "its path is relative, and the program has changed its folder";

pub enum Found {
    Text(PathBuf, Rc<Version>),
    Withheld(SourceFile),
}

impl Found {
    pub fn names(&self, context: &Context) -> Option<&QualifiedNames> {
        let Self::Text(path, version) = self else { return None };
        Some(context.shared.sources.borrow_mut().names(&*context.files, path, version))
    }

    pub fn into_file(self) -> Rc<SourceFile> {
        match self {
            Self::Text(_, version) => version.file.clone(),
            Self::Withheld(file) => file.into(),
        }
    }
}

pub fn find(context: &Context, path: &Path, shape: &Shape) -> Found {
    if path.is_absolute() || sources::is_label(path) {
        return Search { context, path, shape }.run(Fit::Loose);
    }
    // The folder at the time of compiling is not known. Likeliest are the first one and the present one.
    let present = context.host.directory().filter(|present| *present != *context.directory);
    let folders = [&*context.directory].into_iter().chain(present.as_deref());
    let places = folders.map(|folder| folder.join(path).components().collect::<PathBuf>());
    let places = places.filter(|place| context.shared.sources.borrow().is_or_was(&*context.files, place));
    let mut found: Vec<_> = places.map(|path| Search { context, path: &path, shape }.run(Fit::Exact)).collect();
    if found.len() > 1 {
        found.retain(|found| matches!(found, Found::Text(..)));
    } else if found.is_empty() {
        return Found::Withheld(SourceFile::without_text(path, sources::NOT_FOUND));
    }
    match &found[..] {
        [Found::Text(_, one), Found::Text(_, other)] if agree(one, other, shape) => found.swap_remove(0),
        [Found::Text(..)] => found.swap_remove(0),
        [Found::Withheld(_)] if present.is_none() => found.swap_remove(0),
        _ => Found::Withheld(SourceFile::without_text(path, OTHER_FOLDER)),
    }
}

struct Search<'a> {
    context: &'a Context,
    path: &'a Path,
    shape: &'a Shape<'a>,
}

impl Search<'_> {
    /// `needed` is how well a file must fit that is older than the process.
    fn run(&self, needed: Fit) -> Found {
        let Self { context, path, .. } = *self;
        let (current, earlier) = context.shared.sources.borrow_mut().versions(&*context.files, path, Kind::Python);
        let version = match current.stamp.filter(|stamp| stamp.changed > context.born) {
            Some(stamp) => self.among_versions(current, &stamp, earlier),
            None => Some(current).filter(|current| self.fit(current) >= needed).ok_or(OTHER_TEXT),
        };
        let is_python = path.extension().is_none_or(|ending| ending == "py" || ending == "pyw");
        match version {
            Ok(version) => Found::Text(path.to_owned(), version),
            Err(_) if !is_python => Found::Withheld(SourceFile::without_lines(path, GENERATED)),
            Err(reason) => Found::Withheld(SourceFile::without_text(path, reason)),
        }
    }

    /// For a file that was written while the process ran, either before its import or after.
    fn among_versions(
        &self,
        current: Rc<Version>,
        stamp: &Stamp,
        mut earlier: Vec<Rc<Version>>,
    ) -> Result<Rc<Version>, &'static str> {
        let Self { context, path, shape } = *self;
        earlier.retain(|version| version.outline.is_some() && version.seen.get() >= context.born);
        let is_imported =
            context.python.get().and_then(|v| bytecode_file::is_imported(&*context.files, v, path, stamp));
        let old = earlier.iter().rfind(|version| self.fit(version) == Fit::Exact);
        let new = Some(current).filter(|current| is_imported != Some(false) && self.fit(current) == Fit::Exact);
        match (old, new) {
            (Some(old), Some(new)) if !agree(old, &new, shape) => Err(CHANGED),
            (Some(old), _) => Ok(old.clone()),
            (None, Some(new)) => {
                if is_imported.is_none() && earlier.is_empty() && new.outline.is_some() {
                    context.note_on_source(Note::SourceWrittenMeanwhile { path: path_text(path) });
                }
                Ok(new)
            }
            (None, None) => Err(CHANGED),
        }
    }

    /// A version without a text has its own reason to give.
    fn fit(&self, version: &Version) -> Fit {
        let names = || self.context.shared.sources.borrow_mut().names(&*self.context.files, self.path, version);
        version.outline.as_ref().map_or(Fit::Exact, |outline| self.shape.fit(outline, names))
    }
}

/// Whether it makes no difference to the code's own lines which of the two is shown.
fn agree(one: &Version, other: &Version, shape: &Shape) -> bool {
    match (&one.outline, &other.outline, shape.lines()) {
        (Some(one), Some(other), Some(lines)) => one.agrees_with(other, lines),
        _ => one.file == other.file,
    }
}
