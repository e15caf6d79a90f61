//! Telling the user's own code from installed code, by where it lives.

mod own;
mod program;

pub use own::{Ownership, settle, unmatched};

use crate::*;

const PACKAGE_FOLDERS: [&str; 2] = ["/site-packages/", "/dist-packages/"];
const SYSTEM_PREFIXES: [&str; 7] =
    ["<frozen ", "<builtin>", "/usr/lib/", "/usr/lib64/", "/usr/include/", "/usr/local/include/", "/rustc/"];
const TOOLCHAIN_FOLDERS: [&str; 5] =
    ["/include/c++/", "/include/python", "/lib/gcc/", "/.cargo/registry/", "/lib/rustlib/"];
/// How the names start that Python and IPython give to what is typed in.
const PROMPTS: [&str; 4] = ["<stdin", "<python-input", "<ipython-input", "<timed "];

/// The path from which Python imports an installed file: `numpy/linalg/_linalg.py`, `json/decoder.py`.
pub fn import_path(path: &str) -> Option<&str> {
    let in_package = PACKAGE_FOLDERS.iter().find_map(|folder| Some(path.rsplit_once(folder)?.1));
    in_package.or_else(|| {
        ["/lib/python", "/lib64/python", "/lib/pypy", "/lib-python/"].iter().find_map(|folder| {
            let (version, rest) = path.rsplit_once(folder)?.1.split_once('/')?;
            version.starts_with(|first: char| first.is_ascii_digit()).then_some(rest)
        })
    })
}

/// The top-level package or module of a file that was installed. The standard library has none.
fn package_of(path: &str) -> Option<&str> {
    PACKAGE_FOLDERS.iter().find_map(|folder| path.rsplit_once(folder)?.1.split(['/', '.']).next())
}

/// Whether a source file or module belongs to an installed package, the standard library or a toolchain.
pub fn is_installed(path: &str) -> bool {
    import_path(path).is_some()
        || SYSTEM_PREFIXES.iter().any(|prefix| path.starts_with(prefix))
        || TOOLCHAIN_FOLDERS.iter().any(|folder| path.contains(folder))
}

/// For generated code without a file: whether someone wrote the function, which a compiler's own are not.
fn is_compiled_from_python(function: &Function) -> bool {
    function.layer == Layer::Numba
        && !function.flags.contains(FunctionFlags::GLUE)
        && !["NRT_", "nrt_", "numba."].iter().any(|prefix| function.name.starts_with(prefix))
}

impl Run {
    /// The path from the folder of the run, for a file inside it.
    pub fn relative_path<'a>(&self, path: &'a str) -> Option<&'a str> {
        path.strip_prefix(&self.directory).filter(|_| !self.directory.is_empty())?.strip_prefix('/')
    }
}

impl Profile {
    /// Whether this frame is in code that the user wrote, rather than in a library, the runtime or a state.
    pub fn is_users(&self, frame: &Frame) -> bool {
        let function = &self.functions[frame.function];
        let module = function.module.map(|module| &self.modules[module]);
        let file = self.file_of(frame).map(|file| &self.files[file]);
        if function.is_state() || function.layer == Layer::Interpreter || self.system_module(function).is_some() {
            return false;
        } else if file.is_some_and(|file| self.ownership.claims(&file.path)) {
            return true;
        }
        let is_others = |file: &SourceFile| {
            is_installed(&file.path) || self.is_generated(file) || self.ownership.is_launcher(&file.path)
        };
        if file.is_some_and(is_others) {
            return false;
        }
        let has_text = |file: &SourceFile| matches!(file.source, Source::Bytes(_));
        match (module, file) {
            (None, _) => file.is_some(),
            (Some(module), None) if module.path.starts_with('[') => is_compiled_from_python(function),
            (Some(module), _) if !self.is_installed_module(&module.path) || self.ownership.claims(&module.path) => true,
            // An installed extension whose sources are at hand was built here. A wheel's are not, but for the headers
            // that its environment has.
            _ => file
                .is_some_and(|file| has_text(file) && (!file.path.contains("/include/") || self.is_in_run(&file.path))),
        }
    }

    fn is_in_run(&self, path: &str) -> bool {
        self.runs.rows().iter().any(|run| run.relative_path(path).is_some())
    }

    /// Whether this is code that a program wrote for `exec`, as `dataclasses` does. Nobody can edit it.
    fn is_generated(&self, file: &SourceFile) -> bool {
        let is_typed = PROMPTS.iter().any(|prompt| file.path.starts_with(prompt))
            || file.path == "<string>"
                && self.runs.rows().iter().any(|run| run.command.iter().any(|word| word == "-c"));
        file.path.starts_with('<') && !is_typed && !matches!(file.source, Source::Bytes(_))
    }

    /// An environment keeps its shared libraries in `PREFIX/lib`. A `lib` below the run's folder is the project's own.
    pub fn is_installed_module(&self, path: &str) -> bool {
        let in_prefix = path.rsplit('/').nth(1).is_some_and(|folder| ["lib", "lib64", "bin"].contains(&folder));
        is_installed(path) || in_prefix && !self.is_in_run(path)
    }
}
