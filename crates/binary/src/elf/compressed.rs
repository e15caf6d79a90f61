//! Sections that are stored compressed.

use std::io::Read;

use lzma_rust2::XzReader;
use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{CompressionHeader, SectionHeader};

use super::Elf;
use super::section_cache::{Owner, unpack};

/// The stream does not state its size, and can hold thousands of times its own.
const MAX_MINI_DEBUG_KIB: u32 = 128 << 10;

impl Elf {
    /// The contents of a `.debug_*` section. Each call decompresses it again, and keeps the result for good.
    pub fn debug_section(&self, name: &str, owner: Owner) -> Option<&'static [u8]> {
        let Some(section) = self.section(name) else {
            let stored = self.section_bytes(&name.replacen('.', ".z", 1))?.strip_prefix(b"ZLIB")?;
            let (size, stream) = stored.split_first_chunk()?;
            return inflate(stream, u64::from_be_bytes(*size), owner);
        };
        let stored = section.data(LE, self.bytes).ok()?;
        let Some((header, ..)) = section.compression(LE, self.bytes).ok()? else { return Some(stored) };
        let (stream, size) = (stored.get(size_of_val(header)..)?, header.ch_size(LE));
        match header.ch_type(LE) {
            elf::ELFCOMPRESS_ZLIB => inflate(stream, size, owner),
            elf::ELFCOMPRESS_ZSTD => unpack(stream, size, owner, || zstd::Decoder::with_buffer(stream).ok()),
            _ => None,
        }
    }

    /// The small ELF file of symbols that Fedora and its kin leave in stripped files.
    pub fn mini_debug_info(&self) -> Option<Elf> {
        let (mut bytes, limit) = (Vec::new(), u64::from(MAX_MINI_DEBUG_KIB) << 10);
        let stream = XzReader::new_mem_limit(self.section_bytes(".gnu_debugdata")?, false, MAX_MINI_DEBUG_KIB);
        let len = stream.take(limit + 1).read_to_end(&mut bytes).ok()?;
        (len as u64 <= limit).then(|| Elf::parse(bytes.leak()))
    }
}

fn inflate(stream: &[u8], size: u64, owner: Owner) -> Option<&'static [u8]> {
    // Deflate cannot do better than 1032 to 1, so a larger size is damage.
    let size = size.min(stream.len() as u64 * 1032);
    unpack(stream, size, owner, || Some(flate2::bufread::ZlibDecoder::new(stream)))
}
