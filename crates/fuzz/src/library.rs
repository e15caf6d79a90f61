//! Executables and libraries.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, LazyLock};

use binary::symbols::Symbols;
use runtimes::Locators;
use runtimes::locate::{Host, LoadedModule};
use runtimes::{Options, Session};
use walk::elf::{Image, Segments};
use walk::loadable::{self, Files, HEAD_BYTES};

pub const PATH: &str = "/nonexistent/geo.so";
const PLACEHOLDER: [u8; 120] = [b'p'; 120];

/// One for each way in which Python frames are merged.
pub static LIBRARIES: LazyLock<[Library; 3]> = LazyLock::new(|| [9, 10, 12].map(Library::build));

pub struct Library {
    pub bytes: &'static [u8],
    pub code: Range<u64>,
}

impl Library {
    fn build(minor: u32) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("geo.c"), include_str!("library.c")).unwrap();
        let status = Command::new("cc")
            .args(["-O1", "-g", "-shared", "-fPIC", "-Wl,-z,noseparate-code,-z,norelro", "geo.c", "-o", "geo.so"])
            .arg(format!("-DVERSION={}", 3 << 24 | minor << 16 | 0xf0))
            .arg(format!("-DPLACEHOLDER={}", str::from_utf8(&PLACEHOLDER).unwrap()))
            .current_dir(&folder)
            .status();
        assert!(status.expect("the targets need a C compiler").success());
        let bytes = &*fs::read(folder.path().join("geo.so")).unwrap().leak();
        let symbols = Symbols::new(bytes, Path::new(PATH), Arc::new(binary::OwnFiles));
        let start = symbols.symbols().map(|symbol| symbol.extent.start).min().unwrap();
        Self { bytes, code: start..start + 512 }
    }
}

/// The names of the functions at every few bytes of the code.
fn names_in(bytes: &'static [u8]) -> Vec<String> {
    let module = Session::new(Options::default()).open(Path::new(PATH), bytes);
    module.line_rows(0..u64::MAX);
    runtimes::fuzzed::inferred_names(&module.binary.symbols);
    let frames = LIBRARIES[0].code.clone().step_by(8).flat_map(|address| module.frames(address).to_vec());
    let named = frames.filter(|frame| !frame.function.flags.contains(profile::FunctionFlags::UNNAMED));
    named.map(|frame| frame.function.name.clone()).collect()
}

pub fn binaries() -> Vec<Vec<u8>> {
    vec![LIBRARIES[0].bytes.to_vec()]
}

pub fn binary(bytes: &[u8]) -> bool {
    let bytes = &*bytes.to_vec().leak();
    loadable::obstacle(&OneFile(bytes), bytes, loadable::Needs { glibc_minor: 34, known_loader: 0 });
    loadable::newest_glibc(&bytes);
    Segments::of_file(&bytes).and_then(|table| table.identity(&bytes, |segment| segment.offset));
    let (path, image, host): (_, _, Arc<dyn Host>) =
        (Path::new(PATH), Some(Image { bytes, bias: 0 }), Arc::new(binary::OwnFiles));
    let module = LoadedModule { path, identity: 0, start: 0, image, executable_path: path, executable: None };
    let is_interpreter = Locators::default().locate(&module, &host).is_some();
    !names_in(bytes).is_empty() && is_interpreter
}

pub fn cython_names() -> Vec<Vec<u8>> {
    ["__pyx_pw_3geo_6Vector_3norm", "__pyx_fuse_0_1__pyx_f_3geo_project", "__pyx_gb_3geo_4walk_7genexpr_2generator1"]
        .map(Into::into)
        .into()
}

/// Gives the name to a function of a Cython module.
pub fn cython_name(name: &[u8]) -> bool {
    let (mut bytes, name) = (LIBRARIES[0].bytes.to_vec(), &name[..name.len().min(PLACEHOLDER.len())]);
    for start in memchr::memmem::find_iter(LIBRARIES[0].bytes, &PLACEHOLDER) {
        bytes[start..][..PLACEHOLDER.len()].fill(0);
        bytes[start..][..name.len()].copy_from_slice(name);
    }
    names_in(bytes.leak()).iter().any(|name| name.starts_with("geo."))
}

/// Every path leads to the same file, so a script is its own interpreter.
struct OneFile(&'static [u8]);

impl Files for OneFile {
    type File = &'static [u8];

    fn open(&self, _: &[u8]) -> Option<Self::File> {
        Some(self.0)
    }

    fn head(&self, file: &Self::File, buffer: &mut [u8; HEAD_BYTES]) -> usize {
        buffer.iter_mut().zip(*file).map(|(place, byte)| *place = *byte).count()
    }

    fn privilege(&self, _: &Self::File) -> Option<loadable::Obstacle> {
        None
    }

    fn id(&self, _: &[u8]) -> Option<u64> {
        Some(1)
    }

    fn read_link<'a>(&self, _: &[u8], _: &'a mut [u8]) -> Option<&'a [u8]> {
        None
    }
}
