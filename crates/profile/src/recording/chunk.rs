//! Chunks: the unit that is appended, checked and compressed.

use std::io::{self, Read};

/// No chunk is larger than this, packed or unpacked. It bounds the memory that a hostile file can claim at once.
const MAX_BYTES: usize = 64 << 20;
/// A file may unpack to `MAX_BYTES` and this many times its own size. So a small one cannot claim much in all.
const MAX_RATIO: usize = 1024;
const HEADER_BYTES: usize = 12;
const COMPRESSION_LEVEL: i32 = 3;

pub enum Chunk {
    Records(Vec<u8>),
    End,
    Cut,
    Damaged,
}

pub fn pack(records: &[u8]) -> io::Result<Vec<u8>> {
    let packed = zstd::bulk::compress(records, COMPRESSION_LEVEL)?;
    let header = [packed.len() as u32, records.len() as u32, crc32fast::hash(&packed)];
    Ok(header.iter().flat_map(|field| field.to_le_bytes()).chain(packed).collect())
}

/// What a file may still unpack to.
pub struct Allowance(usize);

impl Default for Allowance {
    fn default() -> Self {
        Self(MAX_BYTES)
    }
}

pub fn read(input: &mut impl Read, allowance: &mut Allowance) -> io::Result<Chunk> {
    let header = read_up_to(input, HEADER_BYTES)?;
    let (&[packed_len, len, checksum], _) = header.as_chunks::<4>() else {
        return Ok(if header.is_empty() { Chunk::End } else { Chunk::Cut });
    };
    let [packed_len, len] = [packed_len, len].map(|field| u32::from_le_bytes(field) as usize);
    if packed_len > MAX_BYTES || len > MAX_BYTES {
        return Ok(Chunk::Damaged);
    }
    let packed = read_up_to(input, packed_len)?;
    if packed.len() < packed_len {
        return Ok(Chunk::Cut);
    }
    if crc32fast::hash(&packed) != u32::from_le_bytes(checksum) {
        return Ok(Chunk::Damaged);
    }
    let Some(left) = allowance.0.saturating_add(packed_len * MAX_RATIO).checked_sub(len) else {
        return Ok(Chunk::Damaged);
    };
    allowance.0 = left;
    Ok(zstd::bulk::decompress(&packed, len).map_or(Chunk::Damaged, Chunk::Records))
}

pub fn read_up_to(input: &mut impl Read, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(len as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}
