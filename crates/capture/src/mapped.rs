//! Files as bytes that live as long as the recorder. Each distinct binary is mapped once, so this is bounded.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use memmap2::Mmap;

/// Opens only a regular file: a path from the program may name a pipe or a device.
pub(crate) fn open_regular(path: &Path) -> Option<File> {
    path.metadata().ok().filter(|metadata| metadata.is_file())?;
    File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path).ok()
}

pub(crate) fn map(file: &File) -> Option<Mmap> {
    // SAFETY: binaries are replaced, not rewritten, and new ones are copied instead. If one is cut short all the same,
    // the recorder dies of `SIGBUS`; the program runs on, and the recording reads up to that point.
    unsafe { Mmap::map(file) }.ok()
}

pub(crate) fn keep(mapping: Mmap) -> &'static [u8] {
    Box::leak(Box::new(mapping))
}

pub fn map_file(path: &Path) -> Option<&'static [u8]> {
    map(&open_regular(path)?).map(keep)
}

/// The kernel gives every process the same vDSO, so ours stands for the program's.
pub(crate) fn own_vdso() -> Option<&'static [u8]> {
    // SAFETY: it has no preconditions.
    let start = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) };
    let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
    let (range, _) = maps.lines().find(|line| line.ends_with("[vdso]"))?.split_once(' ')?;
    let end = u64::from_str_radix(range.split_once('-')?.1, 16).ok()?;
    // SAFETY: the kernel maps it there, read-only, for the life of the process.
    (start != 0).then(|| unsafe { std::slice::from_raw_parts(start as *const u8, end.saturating_sub(start) as usize) })
}
