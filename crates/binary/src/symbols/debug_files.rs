//! Finds the files that hold a module's debug information. One is only taken if it proves to belong to the module.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::Files;
use crate::elf::{Elf, Owner, until_nul};

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

/// The folders of `CORESAMPLE_DEBUG_PATH`, and then the system's.
pub fn debug_folders() -> Vec<PathBuf> {
    let named = std::env::var_os("CORESAMPLE_DEBUG_PATH").unwrap_or_default();
    std::env::split_paths(&named)
        .filter(|folder| !folder.as_os_str().is_empty())
        .chain([SYSTEM_FOLDER.into()])
        .collect()
}

#[derive(Clone)]
pub struct DebugFiles {
    module: PathBuf,
    folders: Vec<PathBuf>,
    files: Arc<dyn Files>,
}

impl DebugFiles {
    pub fn new(module: &Path, folders: Vec<PathBuf>, files: Arc<dyn Files>) -> DebugFiles {
        DebugFiles { module: module.to_owned(), folders, files }
    }

    /// The file with the module's DWARF: the module itself, or one found by build id or by debug link, or a
    /// server's.
    pub fn main(&self, elf: &Elf) -> Option<(Elf, PathBuf)> {
        if elf.has_lines() {
            return Some((*elf, self.module.clone()));
        }
        self.by_build_id(elf).or_else(|| self.by_debug_link(elf)).or_else(|| self.fetched(elf))
    }

    /// The file into which dwz has moved what several debug files had in common.
    pub fn supplement(&self, debug_file: &Elf, path: &Path) -> Option<Elf> {
        let (name, id) = supplement_link(debug_file)?;
        // A relative name starts from the real file, and those under `.build-id` are often links.
        let beside = [path.to_owned(), self.files.canonicalize(path).unwrap_or_default()]
            .map(|path| path.with_file_name("").join(name));
        let moved = name.strip_prefix(SYSTEM_FOLDER).ok().or(name.file_name().map(Path::new))?;
        let paths = beside.into_iter().chain(self.build_id_paths(id)).chain(self.in_each_folder(moved));
        let is_it = |elf: &Elf| elf.build_id() == Some(id) || supplement_link(elf).is_some_and(|own| own.1 == id);
        self.open(paths).map(|(elf, _)| elf).find(is_it).or_else(|| self.fetch(id).filter(is_it))
    }

    /// The candidates for a `.dwo` file of `-gsplit-dwarf`, which the compiler wrote at `path`.
    pub fn split_units(&self, path: &Path) -> impl Iterator<Item = Elf> {
        let name = Path::new(path.file_name().unwrap_or_default());
        let paths = [path.to_owned(), self.module.with_file_name(name)].into_iter().chain(self.in_each_folder(name));
        self.open(paths).map(|(elf, _)| elf)
    }

    fn by_build_id(&self, elf: &Elf) -> Option<(Elf, PathBuf)> {
        let id = elf.build_id()?;
        let name = Path::new(self.module.file_name().unwrap_or_default());
        let mut with_suffix = name.as_os_str().to_owned();
        with_suffix.push(".debug");
        let by_name = self.in_each_folder(Path::new(&with_suffix)).chain(self.in_each_folder(name));
        let paths = self.build_id_paths(id).chain([self.module.with_file_name(&with_suffix)]).chain(by_name);
        let says_more = |found: &Elf| found.has_lines() || found.section(".symtab").is_some();
        self.open(paths).find(|(found, _)| found.build_id() == Some(id) && says_more(found))
    }

    fn by_debug_link(&self, elf: &Elf) -> Option<(Elf, PathBuf)> {
        let link = elf.section_bytes(".gnu_debuglink")?;
        let name = as_path(until_nul(link)?);
        let checksum = u32::from_le_bytes(*link.last_chunk()?);
        let folder = self.module.parent()?;
        let mirrored = folder.strip_prefix("/").unwrap_or(folder).join(name);
        let paths = [folder.join(name), folder.join(".debug").join(name)].into_iter();
        let paths = paths.chain(self.in_each_folder(&mirrored)).chain(self.in_each_folder(name));
        self.open(paths.filter(|path| *path != self.module)).find(|(found, _)| crc32fast::hash(found.bytes) == checksum)
    }

    fn fetched(&self, elf: &Elf) -> Option<(Elf, PathBuf)> {
        // The kernel's and a JIT compiler's images have no file.
        let id = elf.build_id().filter(|_| self.module.is_absolute())?;
        Some((self.fetch(id).filter(|found| found.build_id() == Some(id))?, self.module.clone()))
    }

    fn fetch(&self, id: &[u8]) -> Option<Elf> {
        self.files.fetch_debug_file(id, &self.module.file_name()?.to_string_lossy()).map(Elf::parse)
    }

    fn build_id_paths(&self, id: &[u8]) -> impl Iterator<Item = PathBuf> {
        let digits: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
        let (first, rest) = digits.split_at(digits.len().min(2));
        let name = format!(".build-id/{first}/{rest}.debug");
        self.folders.iter().map(move |folder| folder.join(&name))
    }

    fn in_each_folder(&self, name: &Path) -> impl Iterator<Item = PathBuf> {
        self.folders.iter().map(move |folder| folder.join(name))
    }

    fn open(&self, paths: impl Iterator<Item = PathBuf>) -> impl Iterator<Item = (Elf, PathBuf)> {
        paths.filter_map(|path| Some((Elf::parse(self.files.map(&path)?), path)))
    }
}

/// The name and the id of a supplementary file, in GNU's format or in that of DWARF 5.
fn supplement_link(elf: &Elf) -> Option<(&'static Path, &'static [u8])> {
    if let Some(link) = elf.section_bytes(".gnu_debugaltlink") {
        let name = until_nul(link)?;
        return Some((as_path(name), &link[name.len() + 1..]));
    }
    let after_header = elf.section_bytes(".debug_sup")?.get(3..)?;
    let name = until_nul(after_header)?;
    let (&id_size, id) = after_header[name.len() + 1..].split_first()?;
    Some((as_path(name), id.get(..id_size.into())?))
}

pub fn owner_of(debug_file: &Path) -> Owner {
    if debug_file.starts_with(SYSTEM_FOLDER) { Owner::System } else { Owner::User }
}

pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
