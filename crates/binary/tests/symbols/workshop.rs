use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use coresample_binary::OwnFiles;
use coresample_binary::symbols::{SourceFrame, Symbol, Symbols};

/// A temporary folder with a copy of the sources.
pub struct Workshop {
    folder: tempfile::TempDir,
}

pub fn read(path: &Path) -> Option<&'static [u8]> {
    Some(std::fs::read(path).ok()?.leak())
}

/// Whether a test must return at once, for want of a program that GCC does not bring. It then says so.
pub fn lacks(programs: &[&str]) -> bool {
    let is_missing = |program: &&&str| Command::new(program).arg("--version").output().is_err();
    let Some(missing) = programs.iter().find(is_missing) else { return false };
    let reason = format!("{} needs {missing}", std::thread::current().name().unwrap_or("a test"));
    assert!(std::env::var_os("CORESAMPLE_NO_SKIPS").is_none_or(|value| value.is_empty()), "{reason}");
    // Unlike `eprintln`, this is not captured.
    std::io::stderr().write_all(format!("\nskipped: {reason}\n").as_bytes()).unwrap();
    true
}

impl Workshop {
    pub fn after(script: &str) -> Workshop {
        let workshop = Workshop { folder: tempfile::tempdir().unwrap() };
        for source in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/symbols/sources")).unwrap() {
            let source = source.unwrap();
            std::fs::copy(source.path(), workshop.path(source.file_name())).unwrap();
        }
        workshop.run(script);
        workshop
    }

    pub fn run(&self, script: &str) {
        let done = Command::new("sh").args(["-ec", script]).current_dir(self.folder.path()).output().unwrap();
        assert!(done.status.success(), "{script}\n{}", String::from_utf8_lossy(&done.stderr));
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    /// Debug files are also looked for in the folder `debug`.
    pub fn open(&self, name: &str) -> Symbols {
        let path = self.path(name);
        Symbols::with_debug_folders(
            read(&path).unwrap(),
            &path,
            Arc::new(OwnFiles),
            vec![self.path("debug"), "/usr/lib/debug".into()],
        )
    }

    /// The file, and its line that ends in `@marker`.
    pub fn line(&self, file: &str, marker: &str) -> (Option<PathBuf>, u32) {
        let text = std::fs::read_to_string(self.path(file)).unwrap();
        let index = text.lines().position(|line| line.ends_with(&format!("@{marker}"))).unwrap();
        (Some(self.path(file)), index as u32 + 1)
    }

    /// Checks the inlined calls of `kernel.c` at some address of `relax`.
    #[track_caller]
    pub fn assert_kernel_has_lines(&self, symbols: &Symbols) {
        let expected = [
            ("relax", self.line("kernel.c", "call_twice")),
            ("twice_halved", self.line("kernel.h", "call_halved")),
            ("halved", self.line("kernel.h", "halved")),
        ];
        assert!(symbols.has_lines());
        let frames = assert_has_stack(symbols, &expected);
        assert_eq!((frames[0].defined_in.clone(), frames[0].first_line), self.line("kernel.c", "def_relax"));
        assert_eq!((frames[2].defined_in.clone(), frames[2].first_line), (Some(self.path("kernel.h")), 1));
    }
}

pub fn symbol(symbols: &Symbols, raw_name: &str) -> Symbol {
    symbols.symbols().find(|symbol| symbol.raw_name == raw_name).unwrap_or_else(|| panic!("no symbol {raw_name}"))
}

pub fn short_name(frame: &SourceFrame) -> &str {
    frame.name.as_ref().map_or("", |name| &name.short)
}

/// The name of the outermost frame at the start of each function.
pub fn function_names(symbols: &Symbols) -> Vec<String> {
    symbols.symbols().map(|symbol| short_name(&symbols.frames_at(symbol.extent.start)[0]).to_owned()).collect()
}

#[track_caller]
pub fn assert_has_names(symbols: &Symbols, expected: &[&str]) {
    let names = function_names(symbols);
    for name in expected {
        assert!(names.iter().any(|found| found == name), "no {name} in {names:#?}");
    }
}

#[track_caller]
pub fn assert_has_stack(symbols: &Symbols, expected: &[(&str, (Option<PathBuf>, u32))]) -> Vec<SourceFrame> {
    let functions = symbols.symbols().filter(|symbol| {
        symbols.frames_at(symbol.extent.start).first().is_some_and(|frame| short_name(frame) == expected[0].0)
    });
    let mut stacks: Vec<_> =
        functions.flat_map(|symbol| symbol.extent).map(|address| symbols.frames_at(address)).collect();
    stacks.dedup();
    let is_expected = |frames: &&Vec<SourceFrame>| {
        frames.iter().map(|frame| (short_name(frame), (frame.file.clone(), frame.line))).eq(expected.iter().cloned())
    };
    stacks.iter().find(is_expected).unwrap_or_else(|| panic!("no {expected:?} in {stacks:#?}")).clone()
}
