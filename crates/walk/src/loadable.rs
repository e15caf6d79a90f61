//! Whether an executable can load the agent. One that cannot would print a loader error, or refuse to start.

use protocol::arch::LOADER;
pub use protocol::session::Obstacle;

use crate::elf::{self, Segments};
use crate::{Memory, hash};

const NEEDED: u64 = 1;
const STRINGS: u64 = 5;
const STRINGS_LEN: u64 = 10;
/// These insist on being the first library in a process.
const SANITIZERS: [&[u8]; 5] = [b"libasan.", b"libtsan.", b"liblsan.", b"libhwasan.", b"libclang_rt."];
/// The kernel reads this much of a `#!` line.
pub const HEAD_BYTES: usize = 256;

/// The longest path of a loader that is followed. It is on the stack of the thread that calls `exec`.
pub const PATH_BYTES: usize = 768;

/// What the agent asks of a program's C library. A build from source needs the versions of the machine that made it.
#[derive(Clone, Copy)]
pub struct Needs {
    /// The N of glibc 2.N.
    pub glibc_minor: u32,
    /// The [id](Files::id) of a loader whose glibc is known to do, which spares nearly every program the search.
    pub known_loader: u64,
}

pub fn file_id(device: u64, inode: u64) -> u64 {
    hash::mix(hash::mix(device, 0), inode)
}

/// The files that `exec` would look at.
pub trait Files {
    type File: Memory;

    fn open(&self, path: &[u8]) -> Option<Self::File>;
    /// Reads from the start, and returns the length.
    fn head(&self, file: &Self::File, buffer: &mut [u8; HEAD_BYTES]) -> usize;
    /// What would raise the program's rights, so that the loader ignores preloads.
    fn privilege(&self, file: &Self::File) -> Option<Obstacle>;
    /// The [`file_id`] of what this path leads to.
    fn id(&self, path: &[u8]) -> Option<u64>;
    fn read_link<'a>(&self, path: &[u8], buffer: &'a mut [u8]) -> Option<&'a [u8]>;
}

/// What keeps this program, or the interpreter of this script, from loading the agent. A file that cannot be judged
/// has no obstacle: `exec` will fail, or pass it to a shell.
pub fn obstacle<F: Files>(files: &F, mut file: F::File, needs: Needs) -> Option<Obstacle> {
    const NESTED_SCRIPTS: usize = 5;
    let mut buffer = [0; HEAD_BYTES];
    for _ in 0..NESTED_SCRIPTS {
        let len = files.head(&file, &mut buffer);
        let head = buffer.get(..len)?;
        if head.starts_with(&elf::MAGIC) {
            return files.privilege(&file).or_else(|| elf_obstacle(files, &file, needs));
        }
        let mut words = head.strip_prefix(b"#!")?.split(|byte| b" \t\n".contains(byte));
        file = files.open(words.find(|word| !word.is_empty())?)?;
    }
    None
}

fn elf_obstacle<F: Files>(files: &F, file: &F::File, needs: Needs) -> Option<Obstacle> {
    let Some(segments) = Segments::of_file(file) else { return Some(Obstacle::OtherAbi) };
    if segments.iter(file).all(|segment| segment.kind != elf::INTERPRETER) {
        return Some(Obstacle::Static);
    }
    let mut path = [0; PATH_BYTES];
    let len = loader_of(file, &mut path).map_or(0, <[u8]>::len);
    if !path.windows(LOADER.len()).any(|part| part == LOADER) {
        return Some(Obstacle::OtherLibc);
    }
    // Go's position-independent programs use the loader only to be relocated. They replace libc's thread pointer.
    if dynamic_values(file, NEEDED)?.next().is_none() {
        return Some(Obstacle::Static);
    }
    if files.id(&path[..len])? != needs.known_loader && glibc_beside(files, &mut path, len) < Some(needs.glibc_minor) {
        return Some(Obstacle::OldGlibc);
    }
    needs_sanitizer(file)?.then_some(Obstacle::Sanitizer)
}

/// The path of a program's loader, if it fits.
pub fn loader_of<'a>(file: &impl Memory, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let segment = Segments::of_file(file)?.iter(file).find(|segment| segment.kind == elf::INTERPRETER)?;
    let path = buffer.get_mut(..usize::try_from(segment.file_size).ok()?)?;
    file.read(segment.offset, path)?;
    path.split(|&byte| byte == 0).next()
}

/// A loader works only with the libc of its own build, which is installed in the same folder as the loader's file.
#[inline(never)]
fn glibc_beside<F: Files>(files: &F, path: &mut [u8; PATH_BYTES], mut len: usize) -> Option<u32> {
    const LINKS: usize = 16;
    let replace_name = |path: &mut [u8], len: usize, name: &[u8]| {
        let folder = path[..len].iter().rposition(|&byte| byte == b'/').filter(|_| !name.starts_with(b"/"));
        let start = folder.map_or(0, |slash| slash + 1);
        path.get_mut(start..start + name.len())?.copy_from_slice(name);
        Some(start + name.len())
    };
    let mut buffer = [0; PATH_BYTES];
    for _ in 0..LINKS {
        let Some(target) = files.read_link(&path[..len], &mut buffer) else { break };
        len = replace_name(path, len, target)?;
    }
    len = replace_name(path, len, b"libc.so.6")?;
    newest_glibc(&files.open(&path[..len])?)
}

/// The highest N of the versions `GLIBC_2.N` that a C library defines.
pub fn newest_glibc(file: &impl Memory) -> Option<u32> {
    const PIECE: u64 = 512;
    /// Pieces overlap by more than a version's name.
    const STEP: usize = PIECE as usize - 32;
    const MAX_BYTES: u64 = 1 << 20;
    let (start, len) = (strings_of(file)?, dynamic_values(file, STRINGS_LEN)?.next()?.min(MAX_BYTES));
    let mut buffer = [0; PIECE as usize];
    let newest_in_piece = |offset: u64| {
        let piece = &mut buffer[..PIECE.min(len - offset) as usize];
        file.read(start.wrapping_add(offset), piece)?;
        let versions = piece.split(|&byte| byte == 0).filter_map(|name| name.strip_prefix(b"GLIBC_2."));
        versions.filter_map(|rest| str::from_utf8(rest).ok()?.split('.').next()?.parse().ok()).max()
    };
    (0..len).step_by(STEP).filter_map(newest_in_piece).max()
}

fn needs_sanitizer(file: &impl Memory) -> Option<bool> {
    let strings = strings_of(file)?;
    let mut names = dynamic_values(file, NEEDED)?.filter_map(|name| file.value::<[u8; 16]>(strings.wrapping_add(name)));
    Some(names.any(|name| SANITIZERS.iter().any(|sanitizer| name.starts_with(sanitizer))))
}

/// The file offset of the dynamic string table.
fn strings_of(file: &impl Memory) -> Option<u64> {
    let address = dynamic_values(file, STRINGS)?.next()?;
    Segments::of_file(file)?.iter(file).find_map(|segment| segment.offset_of(address))
}

fn dynamic_values(file: &impl Memory, wanted: u64) -> Option<impl Iterator<Item = u64>> {
    let dynamic = Segments::of_file(file)?.iter(file).find(|segment| segment.kind == elf::DYNAMIC)?;
    let offsets = (0..dynamic.file_size).step_by(16).map(move |offset| dynamic.offset.wrapping_add(offset));
    let entries = offsets.map_while(|offset| file.value::<[u64; 2]>(offset).filter(|&[tag, _]| tag != 0));
    Some(entries.filter(move |&[tag, _]| tag == wanted).map(|[_, value]| value))
}
