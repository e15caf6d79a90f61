//! The dynamic symbols and relocations of the modules that are loaded.
//!
//! `dlsym` would allocate, and would not find a library that was loaded locally.

use core::ffi::{CStr, c_int, c_void};
use core::ops::Range;
use core::slice;

use libc::{Elf64_Phdr, Elf64_Sym, dl_phdr_info};

const DT_PLTRELSZ: u64 = 2;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
const DT_RELACOUNT: u64 = 0x6fff_fff9;
const STB_LOCAL: u8 = 0;
const STT_GNU_IFUNC: u8 = 10;

/// It stays loaded while this exists.
pub struct Module<'a>(&'a dl_phdr_info);

#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: i64,
}

/// A word that the loader fills with a symbol's address.
pub struct Import<'a> {
    pub name: &'a CStr,
    pub slot: usize,
    pub relocation: u32,
}

/// Visits the modules in the loader's order until one gives an answer. The loader's list cannot change meanwhile.
pub fn find_map<T>(mut visit: impl FnMut(&Module) -> Option<T>) -> Option<T> {
    unsafe extern "C" fn each(info: *mut dl_phdr_info, _: usize, step: *mut c_void) -> c_int {
        // SAFETY: the loader passes a description, and what it was given below.
        unsafe { (*step.cast::<&mut dyn FnMut(&Module) -> bool>())(&Module(&*info)).into() }
    }
    let mut found = None;
    let mut step: &mut dyn FnMut(&Module) -> bool = &mut |module| {
        found = visit(module);
        found.is_some()
    };
    // SAFETY: the closure outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut step).cast()) };
    found
}

impl Module<'_> {
    pub fn contains(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD).any(|segment| segment.contains(&address))
    }

    pub fn is_agent(&self) -> bool {
        self.contains(Self::is_agent as *const () as usize)
    }

    /// How many modules the process has loaded and unloaded so far.
    pub fn generation(&self) -> (u64, u64) {
        (self.0.dlpi_adds, self.0.dlpi_subs)
    }

    pub fn segments(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        self.headers().iter().filter(move |header| header.p_type == kind).map(|header| self.extent(header))
    }

    /// As its program headers have it, before the loader has protected what it relocated.
    pub fn is_writable(&self, address: usize) -> bool {
        let mut writable =
            self.headers().iter().filter(|it| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_W != 0);
        writable.any(|header| self.extent(header).contains(&address))
    }

    /// The address of a function that it defines and exports.
    pub fn function(&self, name: &CStr) -> Option<usize> {
        let is_wanted = |&(symbol, text): &(&Elf64_Sym, &CStr)| {
            text == name && symbol.st_shndx != 0 && symbol.st_info >> 4 != STB_LOCAL
        };
        let (symbol, _) = self.candidates(name)?.filter_map(|index| self.symbol(index)).find(is_wanted)?;
        let address = self.0.dlpi_addr.wrapping_add(symbol.st_value) as usize;
        Some(match symbol.st_info & 0xf {
            // SAFETY: such a symbol is a function that returns the real one.
            STT_GNU_IFUNC => unsafe { crate::arch::resolve_indirect(address) },
            _ => address,
        })
    }

    pub fn imports(&self) -> impl Iterator<Item = Import<'_>> {
        let table = |address, len| {
            let count = self.tag(len)? as usize / size_of::<Relocation>();
            // SAFETY: the loader has read this very table.
            Some(unsafe { slice::from_raw_parts(self.table::<Relocation>(address)?, count) })
        };
        let relative = self.tag(DT_RELACOUNT).unwrap_or(0) as usize;
        let eager = table(DT_RELA, DT_RELASZ).and_then(|all| all.get(relative..));
        let tables = self.table(DT_SYMTAB).zip(self.table(DT_STRTAB));
        let all = eager.into_iter().chain(table(DT_JMPREL, DT_PLTRELSZ)).flatten();
        all.filter(|relocation| relocation.symbol != 0 && relocation.addend == 0).filter_map(move |relocation| {
            // SAFETY: the loader has used the same index.
            let (_, name) = unsafe { read_symbol(tables?, relocation.symbol) };
            let slot = (self.0.dlpi_addr as usize).wrapping_add(relocation.offset);
            Some(Import { name, slot, relocation: relocation.kind })
        })
    }

    /// The indices of the symbols that may have this name.
    fn candidates(&self, name: &CStr) -> Option<Range<u32>> {
        let Some(table) = self.table::<u32>(DT_GNU_HASH) else {
            // SAFETY: the second word of the older kind of table is the number of symbols.
            return Some(0..unsafe { *self.table::<u32>(DT_HASH)?.add(1) });
        };
        let hash = name.to_bytes().iter().fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        // SAFETY: it has four words, a Bloom filter, the buckets, and a chain for each that ends in an odd word.
        unsafe {
            let [bucket_count, first_hashed, bloom_words, _] = *table.cast::<[u32; 4]>();
            let buckets = table.add(4 + 2 * bloom_words as usize);
            let first = Some(*buckets.add(hash.checked_rem(bucket_count)? as usize)).filter(|&first| first != 0)?;
            let chain = buckets.add((bucket_count + first.checked_sub(first_hashed)?) as usize);
            Some(first..first + 1 + (0..).take_while(|&step| *chain.add(step) & 1 == 0).count() as u32)
        }
    }

    fn symbol(&self, index: u32) -> Option<(&Elf64_Sym, &CStr)> {
        // SAFETY: the index comes from its own hash table.
        Some(unsafe { read_symbol((self.table(DT_SYMTAB)?, self.table(DT_STRTAB)?), index) })
    }

    /// The loader adds the bias to these entries, except where they are read-only.
    fn table<T>(&self, tag: u64) -> Option<*const T> {
        let (address, bias) = (self.tag(tag)?, self.0.dlpi_addr);
        Some(if self.contains(address as usize) { address } else { address.wrapping_add(bias) } as *const T)
    }

    fn tag(&self, wanted: u64) -> Option<u64> {
        let section = self.segments(libc::PT_DYNAMIC).next()?;
        // SAFETY: the segment is mapped, and holds pairs of a tag and a value.
        let entries = unsafe { slice::from_raw_parts(section.start as *const [u64; 2], section.len() / 16) };
        entries.iter().take_while(|[tag, _]| *tag != 0).find_map(|&[tag, value]| (tag == wanted).then_some(value))
    }

    fn headers(&self) -> &[Elf64_Phdr] {
        // SAFETY: the loader describes them so.
        unsafe { slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) }
    }

    fn extent(&self, header: &Elf64_Phdr) -> Range<usize> {
        let start = self.0.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
        start..start + header.p_memsz as usize
    }
}

/// # Safety
/// These must be a loaded module's tables of symbols and of strings, and the index one of its symbols.
unsafe fn read_symbol<'a>((symbols, strings): (*const Elf64_Sym, *const u8), index: u32) -> (&'a Elf64_Sym, &'a CStr) {
    // SAFETY: the caller vouches for it.
    unsafe {
        let symbol = &*symbols.add(index as usize);
        (symbol, CStr::from_ptr(strings.add(symbol.st_name as usize).cast()))
    }
}
