//! The `addr2line` crate as a second reader of the same DWARF. The tests and the benchmark share it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use coresample_binary::elf::{Elf, Owner};
use coresample_binary::symbols::Symbols;
use coresample_binary::{Files, OwnFiles};
use gimli::{Dwarf, EndianSlice, LittleEndian, SectionId};

type Reader = EndianSlice<'static, LittleEndian>;

/// What both readers can say about one frame.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    pub raw_name: Option<String>,
    pub file: Option<PathBuf>,
    pub line: u32,
}

pub struct Reference(Context<Reader>);

impl Reference {
    /// `bytes` are those of the file at `path`, which holds the DWARF itself.
    pub fn new(bytes: &'static [u8], path: &Path) -> Self {
        let elf = Elf::parse(bytes);
        let mut dwarf = sections(&elf, |id| Some(id.name()));
        if let Some(link) = elf.section_bytes(".gnu_debugaltlink") {
            let name = as_path(link.split(|&byte| byte == 0).next().unwrap());
            let supplement = OwnFiles.map(&path.with_file_name("").join(name)).expect("the shared file of dwz");
            dwarf.set_sup(sections(&Elf::parse(supplement), |id| Some(id.name())));
        }
        Self(Context::from_dwarf(dwarf).unwrap())
    }

    /// Outermost first.
    pub fn frames_at(&self, address: u64) -> Vec<Answer> {
        let mut lookup = self.0.find_frames(address);
        let mut frames = loop {
            match lookup {
                LookupResult::Output(frames) => break frames.unwrap(),
                LookupResult::Load { load, continuation } => lookup = continuation.resume(split_unit(&load)),
            }
        };
        let answers = std::iter::from_fn(|| frames.next().unwrap()).map(|frame| Answer {
            raw_name: frame.function.map(|function| function.raw_name().unwrap().into_owned()),
            file: frame.location.as_ref().and_then(|location| location.file).map(PathBuf::from),
            line: frame.location.and_then(|location| location.line).unwrap_or(0),
        });
        let mut answers: Vec<_> = answers.collect();
        answers.reverse();
        answers
    }

    /// Our frames and the crate's, if they differ.
    pub fn disagreement(&self, symbols: &Symbols, address: u64) -> Option<[Vec<Answer>; 2]> {
        let ours = symbols.frames_at(address).into_iter();
        let ours = ours.map(|frame| Answer { raw_name: frame.raw_name, file: frame.file, line: frame.line });
        let both = [comparable(ours.collect()), comparable(self.frames_at(address))];
        (both[0] != both[1]).then_some(both)
    }
}

/// Takes out what differs by design: we name the outermost frame by its symbol, and resolve `..` in paths.
fn comparable(mut frames: Vec<Answer>) -> Vec<Answer> {
    frames.iter_mut().take(1).for_each(|outermost| outermost.raw_name = None);
    for frame in &mut frames {
        frame.file = frame.file.as_deref().filter(|_| frame.line != 0).map(without_dots);
    }
    if frames == [Answer::default()] { Vec::new() } else { frames }
}

fn without_dots(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| {
        let mut result = PathBuf::new();
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir if result.file_name().is_some() => _ = result.pop(),
                other => result.push(other),
            }
        }
        result
    })
}

fn split_unit(load: &SplitDwarfLoad<Reader>) -> Option<Arc<Dwarf<Reader>>> {
    let folder = load.comp_dir.map_or(Path::new(""), |folder| as_path(folder.slice()));
    let file = OwnFiles.map(&folder.join(as_path(load.path?.slice())))?;
    let mut dwarf = sections(&Elf::parse(file), SectionId::dwo_name);
    dwarf.make_dwo(&load.parent);
    Some(Arc::new(dwarf))
}

fn sections(elf: &Elf, name: fn(SectionId) -> Option<&'static str>) -> Dwarf<Reader> {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro};
    let Ok(dwarf) = Dwarf::load(|id| {
        let name = name(id).filter(|_| ![DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro].contains(&id));
        let bytes = name.and_then(|name| elf.debug_section(name, Owner::User));
        Ok::<_, std::convert::Infallible>(Reader::new(bytes.unwrap_or_default(), LittleEndian))
    });
    dwarf
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
