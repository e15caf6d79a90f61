//! Where a run's recording goes, and what is shown of it at the end.

mod name;
mod place;
mod spool;

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use profile::recording::{Detail, EXTENSION};
use render::terminal::Style;

use crate::export::{self, Destination, Format};
use crate::input::Input;

use name::Author;
pub use place::nameless_file;
use place::{PRIVATE, open_files};
use spool::Spool;

/// Until the program has started, nothing on disk is changed for good.
pub struct Output {
    path: PathBuf,
    /// It is read back for the summary, so for a pipe or a device it is a temporary file.
    file: File,
    stream: Option<File>,
    export: Option<(Format, PathBuf)>,
    is_placeholder: bool,
    author: Author,
    spool: Spool,
}

impl Output {
    /// If `asked` names an export, the recording gets its default name in the same folder.
    pub fn open(asked: Option<PathBuf>) -> Result<Self> {
        let cannot_write = |path: &Path, error: io::Error| match error.kind() {
            io::ErrorKind::ResourceBusy => anyhow!(
                "cannot write {}: another coresample is recording into it; give -o another name, or one with %p for the pid",
                path.display()
            ),
            _ => anyhow!("cannot write {}: {}; choose another place with -o", path.display(), describe(&error)),
        };
        let author = Author::this_process();
        let (default, given) = (author.default_name(), asked);
        let asked = given.as_deref().map(|given| author.name(given));
        // Nobody can make a folder for each host or process in advance.
        let folder = asked.as_deref().and_then(Path::parent);
        if let Some(folder) = folder.filter(|_| folder != given.as_deref().and_then(Path::parent)) {
            fs::create_dir_all(folder).map_err(|error| cannot_write(folder, error))?;
        }
        let export = asked.as_ref().and_then(|path| Some((Format::from_path(path)?, path.clone())));
        let is_chosen = asked.is_some() && export.is_none();
        let mut path = match &export {
            Some((_, path)) => place::check(path)
                .and_then(|()| Destination::open(path))
                .map(|_| path.with_file_name(default))
                .map_err(|e| cannot_write(path, e))?,
            None => asked.unwrap_or(default),
        };
        // Containers that share a folder can have the same pid, and so the same default name.
        let (first_path, mut number) = (path.clone(), 1);
        let (file, stream, is_placeholder) = loop {
            match open_files(&path) {
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy && !is_chosen => number += 1,
                opened => break opened.map_err(|error| cannot_write(&path, error))?,
            }
            path = first_path.with_extension(format!("{number}.{EXTENSION}"));
        };
        Ok(Self { path, file, stream, export, is_placeholder, author, spool: Spool::default() })
    }

    /// Call it once the program has started. An older recording at the path is given up here.
    pub fn begin(&mut self) -> io::Result<impl Write + '_> {
        self.is_placeholder = false;
        self.file.set_len(0)?;
        // Another user's file that we may write keeps the mode that they chose.
        if let Err(error) = self.file.set_permissions(Permissions::from_mode(PRIVATE)) {
            log::debug!("{} keeps its mode: {error}", self.path.display());
        }
        Ok(Copies { file: &self.file, spool: &mut self.spool, stream: self.stream.as_ref() })
    }

    /// For reading by offset while it is written.
    pub fn reader(&self) -> Option<File> {
        self.file.try_clone().ok()
    }

    pub fn complain(&self, error: &io::Error) {
        let (path, error) = (self.path.display(), describe(error));
        let _ = writeln!(
            io::stderr(),
            "coresample: cannot write all of {path}: {error}; it holds the run up to that point"
        );
    }

    /// Prints the summary, if there is a style for it, and makes the export. Of a job's ranks, only the first prints.
    pub fn present(&mut self, style: Option<Style>) -> Result<()> {
        if let Some(error) = self.spool.finish(&self.file) {
            self.complain(&error);
        }
        // The program may have moved or removed the file, so it is read by its descriptor.
        let alias = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let input = Input { files: vec![alias.clone().into()], ..Input::default() };
        let by_name = |error: anyhow::Error| match format!("{error:#}").strip_prefix(&alias) {
            Some(rest) => anyhow!("{}{rest}", self.path.display()),
            None => error,
        };
        let export = self.export.as_ref();
        let exported =
            export.map(|(format, path)| export::to_file(&input, *format, path).map(|()| path).map_err(by_name));
        let Some(style) = style.filter(|_| self.author.rank == 0) else { return exported.transpose().map(drop) };

        let mut out = BufWriter::new(io::stderr().lock());
        writeln!(out)?;
        let profile = input.load(Detail::Outline, render::summary::METRICS).map_err(by_name)?;
        render::summary::write(&profile, &style, &mut out)?;
        if self.stream.is_none() && self.author.has_peers {
            writeln!(
                out,
                "\nThis is rank 0, recorded in {}. Each rank has its own file, and `coresample report` merges them.",
                self.path.display()
            )?;
        } else if self.stream.is_none() {
            writeln!(
                out,
                "\nRecorded in {}. See more with `coresample report`, `annotate` or `view`.",
                self.path.display()
            )?;
        }
        if let Some(path) = exported.transpose()? {
            writeln!(out, "Exported to {}.", path.display())?;
        }
        Ok(out.flush()?)
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if self.is_placeholder {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// The system's words, without Rust's "(os error 2)".
fn describe(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_lowercase()
}

struct Copies<'a> {
    file: &'a File,
    spool: &'a mut Spool,
    stream: Option<&'a File>,
}

impl Write for Copies<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.spool.append(self.file, bytes)?;
        self.stream.map_or(Ok(()), |mut stream| stream.write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
