//! Files as bytes that live as long as the recorder. Each distinct binary is mapped once.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Mutex;

use memmap2::{Mmap, UncheckedAdvice};

/// How much more of mapped files may become resident before their pages are given back.
const RESIDENT_BYTES: u64 = 24 << 20;

static KEPT: Mutex<Kept> = Mutex::new(Kept { mappings: Vec::new(), statistics: None, trimmed_bytes: 0 });

struct Kept {
    mappings: Vec<&'static Mmap>,
    statistics: Option<File>,
    /// What stayed resident the last time: our own code, and the rings.
    trimmed_bytes: u64,
}

impl Kept {
    /// Of all mapped files.
    fn resident_bytes(&mut self) -> Option<u64> {
        if self.statistics.is_none() {
            self.statistics = File::open("/proc/self/statm").ok();
        }
        let mut text = [0; 128];
        let len = self.statistics.as_ref()?.read_at(&mut text, 0).ok()?;
        Some(str::from_utf8(&text[..len]).ok()?.split(' ').nth(2)?.parse::<u64>().ok()? * crate::sys::page_bytes())
    }
}

pub(crate) fn map(file: &File) -> Option<Mmap> {
    // SAFETY: binaries are replaced, not rewritten, and new ones are copied instead. If one is cut short all the same,
    // the recorder dies of `SIGBUS`; the program runs on, and the recording reads up to that point.
    unsafe { Mmap::map(file) }.ok()
}

pub(crate) fn keep(mapping: Mmap) -> &'static [u8] {
    let mapping = &*Box::leak(Box::new(mapping));
    KEPT.lock().iter_mut().for_each(|kept| kept.mappings.push(mapping));
    mapping
}

/// Gives back the pages of mapped files, if many are resident. Most were read once, for an index. They stay in the
/// kernel's cache, so those that are needed again come back cheaply.
pub fn trim_mapped_files() {
    let Ok(mut kept) = KEPT.lock() else { return };
    if kept.resident_bytes().is_some_and(|bytes| bytes > kept.trimmed_bytes + RESIDENT_BYTES) {
        for mapping in &kept.mappings {
            // SAFETY: the mapping is shared and read-only, so it has the same bytes afterwards.
            let _ = unsafe { mapping.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
        kept.trimmed_bytes = kept.resident_bytes().unwrap_or(0);
    }
}

pub fn map_file(path: &Path) -> Option<&'static [u8]> {
    map(&crate::files::open_regular(path).ok()?).map(keep)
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
