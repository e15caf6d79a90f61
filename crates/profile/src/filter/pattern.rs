//! Patterns that name functions, modules and paths. They match whole words, and `*` stands for any text.
//!
//! Regular expressions would make users escape `<module>`, `[kernel]` and `operator()`. Plain substrings would make
//! `step` match every file under `/home/stephen`.

use std::fmt;
use std::str::FromStr;

use crate::{Frame, Layer, Process, Profile, SourceFile, origin};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    scope: Option<Scope>,
    text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scope {
    Function,
    Module,
    Path,
}

const PREFIXES: [(&str, Scope); 3] =
    [("function:", Scope::Function), ("module:", Scope::Module), ("path:", Scope::Path)];

impl FromStr for Pattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let scoped = PREFIXES.iter().find_map(|&(prefix, scope)| Some((Some(scope), text.strip_prefix(prefix)?)));
        // `path::join` is a name.
        match scoped.filter(|(_, rest)| !rest.starts_with(':')).unwrap_or((None, text)) {
            (_, "") => Err("a pattern cannot be empty"),
            (scope, text) => Ok(Self { scope, text: text.into() }),
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let prefix = PREFIXES.iter().find(|&&(_, scope)| Some(scope) == self.scope).map_or("", |&(prefix, _)| prefix);
        write!(out, "{prefix}{}", self.text)
    }
}

impl Pattern {
    pub(crate) fn of(text: impl Into<String>) -> Self {
        Self { scope: None, text: text.into() }
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub fn matches_frame(&self, profile: &Profile, frame: &Frame) -> bool {
        let function = &profile.functions[frame.function];
        let module = function.module.map(|module| &profile.modules[module]);
        let file = profile.file_of(frame).map(|file| &profile.files[file]);
        let paths = || module.map(|module| &module.path).into_iter().chain(file.map(|file| &file.path));
        let by_function = || {
            // `Grid` names the members of `Grid<double>`, and not every function that takes a `Grid`.
            self.matches(&without_template_arguments(&function.name))
                || self.text.contains(['<', '>', '*']) && self.matches(&function.name)
                || self.text.contains(['<', '(']) && function.full_name.as_ref().is_some_and(|name| self.matches(name))
        };
        let by_module = || {
            module.is_some_and(|module| self.matches(module.name()))
                || paths()
                    .filter_map(|path| origin::import_path(path).or(path.strip_prefix("<frozen ")))
                    .any(|path| self.matches(&path.replace('/', ".")))
        };
        let by_path = || paths().any(|path| self.matches(path));
        // A script often bears the name of its main function, so a bare word does not name a file.
        let by_file_name = |must_be_whole: bool| {
            file.is_some_and(|file| self.matches(file.name()) && (!must_be_whole || self.text.contains('.')))
        };
        match self.scope {
            Some(Scope::Function) => by_function(),
            Some(Scope::Module) => by_module() || by_file_name(function.layer != Layer::Python),
            Some(Scope::Path) => by_path(),
            None => by_function() || by_module() || by_file_name(true) || self.text.contains('/') && by_path(),
        }
    }

    /// Folders count only if the pattern has a slash, or if they are packages.
    pub fn matches_file(&self, file: &SourceFile) -> bool {
        self.matches(if self.text.contains('/') {
            &file.path
        } else {
            origin::import_path(&file.path).unwrap_or(file.name())
        })
    }

    /// By the name under which it was started, or by the file to which that led.
    pub fn matches_program(&self, process: &Process) -> bool {
        let mut paths = process.command.first().into_iter().chain([&process.executable]);
        paths.any(|path| {
            self.matches(if self.text.contains('/') { path } else { path.rsplit('/').next().unwrap_or(path) })
        })
    }

    /// Whether the pattern occurs in `text` without starting or ending inside a word.
    pub fn matches(&self, text: &str) -> bool {
        let is_word = |character: Option<char>| character.is_some_and(|c| c.is_alphanumeric() || c == '_');
        let is_boundary = |at: usize| !(is_word(text[..at].chars().next_back()) && is_word(text[at..].chars().next()));
        let last = self.text.matches('*').count();
        // The earliest place of each piece leaves the most room for the next.
        let end = self.text.split('*').enumerate().try_fold(0, |from, (index, piece)| {
            let mut starts =
                (from..=text.len()).filter(|&at| text.get(at..).is_some_and(|rest| rest.starts_with(piece)));
            let start =
                starts.find(|&at| (index > 0 || is_boundary(at)) && (index < last || is_boundary(at + piece.len())));
            start.map(|start| start + piece.len())
        });
        end.is_some()
    }
}

/// Python's `<module>` and `outer.<locals>.inner` keep their brackets, which follow no word.
fn without_template_arguments(name: &str) -> String {
    let (mut bare, mut depth) = (String::new(), 0);
    for character in name.chars() {
        match character {
            '<' if depth > 0 || bare.ends_with(|c: char| c.is_alphanumeric() || c == '_') => depth += 1,
            '>' if depth > 0 => depth -= 1,
            _ if depth == 0 => bare.push(character),
            _ => {}
        }
    }
    bare
}
