//! Telling the recorder which libraries are loaded where.
//!
//! The news travels in the ring, ahead of the first sample that needs it. So it is right for a library that is unloaded
//! a moment later, and for a process that is gone by the time the recorder looks. It comes from the loader's own list,
//! read under the fault guard and without the loader's lock.

use core::cell::UnsafeCell;
use core::ffi::CStr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use protocol::record::{LoadHeader, Span, kind};
use walk::elf::{self, Segment, Segments};
use walk::{Memory, hash};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Miss;
use crate::channel::Channel;
use crate::guard::Guarded;
use crate::sys::{self, PATH_BYTES};

const MAX_MODULES: usize = 8192;
/// glibc's `DL_NNS`
const MAX_NAMESPACES: usize = 16;
/// A file this new may be a build product or a temporary copy, and be gone before the recorder has opened it.
const VOLATILE_NS: u64 = 600 * 1_000_000_000;

/// A futex.
static SCANNING: AtomicU32 = AtomicU32::new(0);
static TABLE: Global = Global(UnsafeCell::new(Table::EMPTY));
/// For each link namespace, the last entry of its list at the last scan, and its signature. Libraries are added after it.
static LAST: [[AtomicU64; 2]; MAX_NAMESPACES] = [const { [const { AtomicU64::new(0) }; 2] }; MAX_NAMESPACES];
/// Whether the last scan got to the end of every list.
static IS_WHOLE: AtomicBool = AtomicBool::new(false);
static CLOSING: AtomicU64 = AtomicU64::new(0);
static CLOSES: AtomicU64 = AtomicU64::new(0);
static CLOSES_SEEN: AtomicU64 = AtomicU64::new(0);

unsafe extern "C" {
    static _r_debug: Namespace;
}

struct Global(UnsafeCell<Table>);

// SAFETY: only the thread that set `SCANNING` touches it.
unsafe impl Sync for Global {}

/// The loader's `r_debug`. From version 2 on, which came with glibc 2.35, the address of the next one follows it.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Namespace {
    version: u32,
    _padding: u32,
    first: u64,
    _breakpoint: u64,
    _state: u64,
    loader_bias: u64,
}

/// The program's own, and then those that `dlmopen` has made.
fn namespaces(memory: &Guarded) -> impl Iterator<Item = Namespace> {
    let at = |address: u64| Some((address, memory.value::<Namespace>(address)?));
    let next = move |&(address, namespace): &(u64, Namespace)| {
        (namespace.version >= 2).then_some(())?;
        at(memory.word(address + size_of::<Namespace>() as u64).filter(|&next| next != 0)?)
    };
    core::iter::successors(at(&raw const _r_debug as u64), next).take(MAX_NAMESPACES).map(|(_, namespace)| namespace)
}

/// The public start of the loader's `link_map`.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Link {
    bias: u64,
    name: u64,
    dynamic: u64,
    next: u64,
}

#[derive(Clone, Copy, FromBytes)]
struct Known {
    signature: u64,
    header: LoadHeader,
    /// 0 if the recorder has not been told.
    sent: u64,
}

/// In the loader's order, one namespace after the other.
struct Table {
    len: usize,
    modules: [Known; MAX_MODULES],
}

/// Sends what has been loaded and unloaded since the last call. Normally that takes a few reads.
pub fn describe_changes(channel: &Channel, memory: &Guarded) -> Result<(), Miss> {
    let closes = CLOSES.load(Acquire);
    let is_unchanged = |(namespace, last): (Namespace, &[AtomicU64; 2])| {
        let [last, signature] = last.each_ref().map(|word| word.load(Acquire));
        let is_last = |link: Link| link.next == 0 && link.signature(memory) == Some(signature);
        if last == 0 { namespace.first == 0 } else { memory.value(last).is_some_and(is_last) }
    };
    // The flag is read last, since a scan on another thread clears it before it moves the ends.
    if closes == CLOSES_SEEN.load(Acquire) && namespaces(memory).zip(&LAST).all(is_unchanged) && IS_WHOLE.load(Acquire)
    {
        return Ok(());
    }
    if SCANNING.swap(1, SeqCst) != 0 {
        return Err(Miss::Busy);
    }
    IS_WHOLE.store(false, Relaxed);
    // SAFETY: see `Global`.
    let scanned = unsafe { &mut *TABLE.0.get() }.scan(channel, memory, closes != CLOSES_SEEN.load(Relaxed));
    if let Ok(true) = scanned {
        CLOSES_SEEN.store(closes, Release);
        IS_WHOLE.store(true, Release);
    }
    SCANNING.store(0, SeqCst);
    if CLOSING.load(SeqCst) != 0 {
        sys::futex_wake_all(&SCANNING);
    }
    scanned.map(|_| ())
}

pub fn after_fork() {
    // SAFETY: no other thread exists, and no handler can run.
    let table = unsafe { &mut *TABLE.0.get() };
    if SCANNING.swap(0, Relaxed) != 0 {
        table.len = 0;
    }
    table.modules[..table.len].iter_mut().for_each(|module| module.sent = 0);
    IS_WHOLE.store(false, Relaxed);
}

/// Runs `dlclose`. Another build of a library can come back under the same name at the same address.
pub fn unloading<T>(close: impl FnOnce() -> T) -> T {
    CLOSING.fetch_add(1, SeqCst);
    // A scan on another thread may be about to map a library again, and must not find something else in its place.
    sys::wait_while(&SCANNING, None, |is_scanning| is_scanning != 0);
    let result = close();
    CLOSES.fetch_add(1, Release);
    CLOSING.fetch_sub(1, SeqCst);
    result
}

impl Table {
    const EMPTY: Self = Self { len: 0, modules: [zerocopy::transmute!([0u8; size_of::<Known>()]); MAX_MODULES] };

    /// False if a list was changing, and must be read again.
    fn scan(&mut self, channel: &Channel, memory: &Guarded, check_contents: bool) -> Result<bool, Miss> {
        let (mut index, mut news, mut loader_bias) = (0, false, None);
        for (namespace, last) in namespaces(memory).zip(&LAST) {
            let (mut address, mut end) = (namespace.first, [0; 2]);
            for _ in 0..MAX_MODULES {
                if address == 0 || index == MAX_MODULES {
                    break;
                }
                let Some(link) = memory.value::<Link>(address) else { break };
                let Some(signature) = link.signature(memory) else { break };
                (end, address) = ([address, signature], link.next);
                // Every namespace lists the one loader.
                if loader_bias != Some(link.bias) {
                    self.place(channel, memory, index, (&link, signature), check_contents)?;
                    news |= self.modules[index].announce(channel, memory, &link)?;
                    index += 1;
                }
            }
            if address != 0 {
                return Ok(false);
            }
            last.iter().zip(end).for_each(|(word, value)| word.store(value, Release));
            loader_bias = loader_bias.or(Some(namespace.loader_bias));
        }
        self.forget(channel, index..self.len)?;
        if news {
            sys::notify(&channel.header.wakeups);
        }
        Ok(index > 0)
    }

    /// Makes the entry at `index` that of this library.
    fn place(
        &mut self,
        channel: &Channel,
        memory: &Guarded,
        index: usize,
        (link, signature): (&Link, u64),
        check_contents: bool,
    ) -> Result<(), Miss> {
        let survey = || link.survey(memory, index == 0);
        let is_same = |known: &Known| {
            known.signature == signature
                && (!check_contents || survey().is_some_and(|now| now.identity == known.header.identity))
        };
        let found = self.modules[index..self.len].iter().position(is_same);
        // Whatever stood before it is gone. If it is new, so is all that is left, or it is found and told anew.
        self.forget(channel, index..found.map_or(self.len, |skipped| index + skipped))?;
        if found.is_none() {
            self.modules[index] = Known { signature, header: survey().unwrap_or_default(), sent: 0 };
            self.len += 1;
        }
        Ok(())
    }

    fn forget(&mut self, channel: &Channel, gone: core::ops::Range<usize>) -> Result<(), Miss> {
        for _ in gone.clone() {
            let Known { header, sent, .. } = self.modules[gone.start];
            if sent != 0 {
                channel.send(kind::UNLOAD, &[header.start.as_bytes()]).ok_or(Miss::RingFull)?;
            }
            if header.backup_mapping.len > 0 {
                // SAFETY: we mapped it, and nothing in this process reads it.
                unsafe { sys::unmap(header.backup_mapping.address as usize, header.backup_mapping.len as usize) };
            }
            self.modules.copy_within(gone.start + 1..self.len, gone.start);
            self.len -= 1;
        }
        Ok(())
    }
}

impl Known {
    /// Tells whether there was anything to send.
    fn announce(&mut self, channel: &Channel, memory: &Guarded, link: &Link) -> Result<bool, Miss> {
        if self.sent != 0 || self.header.end == 0 {
            return Ok(false);
        }
        let (mut name, mut directory) = ([0; PATH_BYTES], [0; PATH_BYTES]);
        let len = memory.c_string(link.name, &mut name).map_or(0, <[u8]>::len);
        let path = name.get(..=len).and_then(|name| CStr::from_bytes_with_nul(name).ok()).unwrap_or_default();
        // SAFETY: it has no preconditions.
        let is_file = !path.is_empty() && self.header.start != unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) };
        if is_file && self.header.backup_mapping.len == 0 && CLOSING.load(SeqCst) == 0 && is_volatile(path) {
            self.header.backup_mapping = keep_file(memory, self.header.start).unwrap_or_default();
        }
        let is_relative = is_file && !path.to_bytes().starts_with(b"/");
        let directory = is_relative.then(|| sys::current_directory(&mut directory)).flatten();
        let [directory, slash] = directory.map_or([&[][..]; 2], |directory| [directory, b"/"]);
        channel.send(kind::LOAD, &[self.header.as_bytes(), directory, slash, path.to_bytes()]).ok_or(Miss::RingFull)?;
        self.sent = 1;
        Ok(true)
    }
}

impl Link {
    fn signature(&self, memory: &Guarded) -> Option<u64> {
        let mut name = [0; 256];
        let len = memory.c_string(self.name, &mut name).map_or(256, <[u8]>::len);
        (self.name != 0).then(|| hash::bytes(hash::mix(self.bias, self.dynamic), &name[..len]))
    }

    fn survey(&self, memory: &Guarded, is_executable: bool) -> Option<LoadHeader> {
        let segments = match is_executable {
            // SAFETY: it has no preconditions.
            true => unsafe {
                Segments { address: libc::getauxval(libc::AT_PHDR), count: libc::getauxval(libc::AT_PHNUM) as u16 }
            },
            false => elf::Header::read(memory, self.bias)?.segments(self.bias),
        };
        let extent = segments.extent(memory)?;
        Some(LoadHeader {
            bias: self.bias,
            start: extent.start.wrapping_add(self.bias),
            end: extent.end.wrapping_add(self.bias),
            identity: segments.identity(memory, |segment| segment.address.wrapping_add(self.bias))?,
            backup_mapping: Span::default(),
        })
    }
}

fn is_volatile(path: &CStr) -> bool {
    let now_ns = sys::clock_ns(libc::CLOCK_REALTIME).unwrap_or(0);
    let changed_ns =
        sys::status(libc::AT_FDCWD, path).map(|status| (status.st_ctime as u64).wrapping_mul(1_000_000_000));
    path.to_bytes().starts_with(b"/proc/")
        || changed_ns.is_none_or(|changed| now_ns.saturating_sub(changed) < VOLATILE_NS)
}

/// Maps the whole file of the library at `start`, symbols and all, where the recorder can read it.
fn keep_file(memory: &Guarded, start: u64) -> Option<Span> {
    let header = elf::Header::read(memory, start)?;
    let loaded = || header.segments(start).iter(memory).filter(|segment| segment.kind == elf::LOAD);
    let first: Segment = loaded().next()?;
    if first.offset != 0 || first.flags & elf::WRITABLE != 0 {
        return None;
    }
    let known_end = loaded().map(|segment| segment.offset.saturating_add(segment.file_size)).max()?;
    // Some linkers put the symbol table after the section headers. Pages beyond the file's end do no harm.
    let len = known_end.max(header.section_headers).min(1 << 32) * 3 / 2 + (256 << 10);
    let len = len.next_multiple_of(sys::page_bytes() as u64);
    // SAFETY: the page holds the ELF header and is not writable, so the loader has left it as the file has it.
    let address = unsafe { sys::map_file_again(start as usize, len as usize) }?;
    Some(Span { address: address as u64, len })
}
