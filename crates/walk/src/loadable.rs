//! Whether an executable can load the agent. One that cannot would print a loader error, or refuse to start.

use crate::Memory;
use crate::arch::LOADER;
use crate::elf::{self, Segments};

const NEEDED: u64 = 1;
const STRINGS: u64 = 5;
/// These insist on being the first library in a process.
const SANITIZERS: [&[u8]; 5] = [b"libasan.", b"libtsan.", b"liblsan.", b"libhwasan.", b"libclang_rt."];
/// The kernel reads this much of a `#!` line.
pub const HEAD_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Static,
    OtherAbi,
    OtherLibc,
    Sanitizer,
    SetUid,
}

impl Obstacle {
    /// Completes "it is ...".
    pub fn description(self) -> &'static str {
        match self {
            Self::Static => "statically linked",
            Self::OtherAbi => "built for another architecture",
            Self::OtherLibc => "built for a C library other than glibc",
            Self::Sanitizer => "built with a sanitizer",
            Self::SetUid => "set-user-ID or set-group-ID",
        }
    }
}

/// The files that `exec` would look at.
pub trait Files {
    type File: Memory;

    fn open(&self, path: &[u8]) -> Option<Self::File>;
    /// Reads from the start, and returns the length.
    fn head(&self, file: &Self::File, buffer: &mut [u8; HEAD_BYTES]) -> usize;
    fn is_set_uid(&self, file: &Self::File) -> bool;
}

/// What keeps this program, or the interpreter of this script, from loading the agent. A file that cannot be judged
/// has no obstacle: `exec` will fail, or pass it to a shell.
pub fn obstacle<F: Files>(files: &F, mut file: F::File) -> Option<Obstacle> {
    const NESTED_SCRIPTS: usize = 5;
    let mut buffer = [0; HEAD_BYTES];
    for _ in 0..NESTED_SCRIPTS {
        let len = files.head(&file, &mut buffer);
        let head = buffer.get(..len)?;
        if head.starts_with(&elf::MAGIC) {
            return if files.is_set_uid(&file) { Some(Obstacle::SetUid) } else { elf_obstacle(&file) };
        }
        let mut words = head.strip_prefix(b"#!")?.split(|byte| b" \t\n".contains(byte));
        file = files.open(words.find(|word| !word.is_empty())?)?;
    }
    None
}

fn elf_obstacle(file: &impl Memory) -> Option<Obstacle> {
    let Some(segments) = Segments::of_file(file) else { return Some(Obstacle::OtherAbi) };
    let Some(loader) = segments.iter(file).find(|segment| segment.kind == elf::INTERPRETER) else {
        return Some(Obstacle::Static);
    };
    let mut path = [0; HEAD_BYTES];
    let len = loader.file_size.min(HEAD_BYTES as u64);
    let path = &mut path[..len as usize];
    file.read(loader.offset.wrapping_add(loader.file_size - len), path)?;
    if !path.windows(LOADER.len()).any(|part| part == LOADER) {
        return Some(Obstacle::OtherLibc);
    }
    needs_sanitizer(file, segments)?.then_some(Obstacle::Sanitizer)
}

fn needs_sanitizer(file: &impl Memory, segments: Segments) -> Option<bool> {
    let dynamic = segments.iter(file).find(|segment| segment.kind == elf::DYNAMIC)?;
    let entries = || {
        let offsets = (0..dynamic.file_size).step_by(16).map(|offset| dynamic.offset.wrapping_add(offset));
        offsets.map_while(|offset| file.value::<[u64; 2]>(offset).filter(|&[tag, _]| tag != 0))
    };
    let [_, strings] = entries().find(|&[tag, _]| tag == STRINGS)?;
    let strings = segments.iter(file).find_map(|segment| segment.offset_of(strings))?;
    let libraries = entries().filter(|&[tag, _]| tag == NEEDED);
    let mut names = libraries.filter_map(|[_, name]| file.value::<[u8; 16]>(strings.wrapping_add(name)));
    Some(names.any(|name| SANITIZERS.iter().any(|sanitizer| name.starts_with(sanitizer))))
}
