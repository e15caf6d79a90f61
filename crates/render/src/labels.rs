//! Short, unambiguous names for files, places, threads and processes.

use std::borrow::Cow;

use profile::{FileId, Frame, Function, FunctionFlags, FunctionId, ProcessId, Profile, Table, TrackId, origin};
use rustc_hash::{FxHashMap, FxHashSet};

/// A source line, or a function where no line is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Place {
    Line(FileId, u32),
    Function(FunctionId),
}

impl Place {
    pub fn of(frame: &Frame) -> Self {
        match frame.file {
            Some(file) if frame.line > 0 => Self::Line(file, frame.line),
            _ => Self::Function(frame.function),
        }
    }
}

pub(crate) struct Labels<'a> {
    profile: &'a Profile,
    files: Table<FileId, Cow<'a, str>>,
}

impl<'a> Labels<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let paths: FxHashSet<&str> = profile.files.rows().iter().map(|file| file.path.as_str()).collect();
        let mut sharers = FxHashMap::<&str, usize>::default();
        paths.into_iter().flat_map(endings).for_each(|ending| *sharers.entry(ending).or_default() += 1);
        let shorten = |path: &'a str| {
            let relative = || profile.runs.rows().first()?.relative_path(path);
            let unique = || endings(path).find(|ending| sharers[ending] == 1 && !ending.starts_with("__"));
            origin::import_path(path).or_else(relative).or_else(unique).unwrap_or(path)
        };
        Self {
            profile,
            files: profile
                .files
                .rows()
                .iter()
                .map(|file| cell(&file.path).map_or_else(|| shorten(&file.path).into(), Cow::Owned))
                .collect(),
        }
    }

    /// As Python imports it, or from the folder of the run, or else as much of its end as tells it from the others.
    pub fn file(&self, file: FileId) -> &str {
        &self.files[file]
    }

    pub fn line(&self, file: FileId, line: u32) -> String {
        if line == 0 { self.file(file).into() } else { format!("{}:{line}", self.file(file)) }
    }

    /// Where a function is defined, or else its module.
    pub fn home(&self, function: FunctionId) -> String {
        let function = &self.profile.functions[function];
        match (function.file, function.module) {
            (Some(file), _) => self.line(file, function.line),
            (None, Some(module)) => without_tags(self.profile.modules[module].name()),
            (None, None) => String::new(),
        }
    }

    pub fn place(&self, place: Place) -> String {
        match place {
            Place::Line(file, line) => self.line(file, line),
            // A function's first line would read as the hot one.
            Place::Function(id) => match &self.profile.functions[id] {
                Function { module: Some(module), .. } => without_tags(self.profile.modules[*module].name()),
                Function { file, .. } => file.map(|file| self.file(file).into()).unwrap_or_default(),
            },
        }
    }

    pub fn track(&self, track: TrackId) -> &'a str {
        let name = &self.profile.tracks[track].name;
        if name.is_empty() { "(unnamed)" } else { name }
    }

    pub fn process(&self, process: ProcessId) -> String {
        let process = &self.profile.processes[process];
        match &process.title {
            Some(title) => title.clone(),
            None if process.command.is_empty() => process.executable.clone(),
            None => command(&process.command),
        }
    }
}

/// A function's name. One that is only a place in a module gets the module's short name.
pub(crate) fn function(function: &Function) -> String {
    match function.name.rsplit_once('+').filter(|_| function.flags.contains(FunctionFlags::UNNAMED)) {
        Some((module, address)) => format!("{}+{address}", without_tags(module)),
        None => function.name.clone(),
    }
}

/// A module's name without the tags that packaging adds: `algos.so` for `algos.cpython-312-x86_64-linux-gnu.so`, and
/// `libgomp.so.1` for `libgomp-a34b3233.so.1`.
pub fn without_tags(name: &str) -> String {
    let is_hash = |word: &str| word.len() == 8 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_abi = |part: &&str| part.starts_with("cpython-") || part.starts_with("pypy") || *part == "abi3";
    let mut parts = name.split('.');
    let mut stem = parts.next().unwrap_or(name);
    while let Some((rest, _)) = stem.rsplit_once('-').filter(|&(_, word)| is_hash(word)) {
        stem = rest;
    }
    std::iter::once(stem).chain(parts.filter(|part| !is_abi(part))).collect::<Vec<_>>().join(".")
}

/// A command line, with its program's folder left out.
pub(crate) fn command(words: &[String]) -> String {
    let program = words.first().and_then(|path| path.rsplit('/').next());
    let quoted = |word: &str| match word.is_empty() || word.contains(char::is_whitespace) {
        true => format!("'{word}'"),
        false => word.to_owned(),
    };
    program.into_iter().chain(words.iter().skip(1).map(String::as_str)).map(quoted).collect::<Vec<_>>().join(" ")
}

/// `In[3]`, for the name that IPython gives to the code of that cell.
fn cell(path: &str) -> Option<String> {
    let (number, _) = path.strip_prefix("<ipython-input-")?.split_once('-')?;
    Some(format!("In[{}]", number.parse::<u32>().ok()?))
}

/// `c`, `b/c` and `a/b/c`, for `a/b/c`.
fn endings(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(slash, _)| &path[slash + 1..]).chain([path])
}
