//! A quick 64-bit hash that tells whether memory has changed. It is no defence against chosen input.

use crate::Memory;

const KEYS: [u64; 4] = [0x9e37_79b9_7f4a_7c15, 0xc2b2_ae3d_27d4_eb4f, 0xd6e8_feb8_6659_fd93, 0xa076_1d64_78bd_642f];

fn fold(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}

pub fn mix(seed: u64, value: u64) -> u64 {
    fold(seed ^ KEYS[0], value ^ KEYS[1])
}

pub fn bytes(seed: u64, bytes: &[u8]) -> u64 {
    let (groups, rest) = bytes.as_chunks::<32>();
    let mut last = [0; 32];
    last[..rest.len()].copy_from_slice(rest);
    // Two lanes, so that one multiplication runs while the other waits.
    let mut lanes = [seed, bytes.len() as u64];
    for group in groups.iter().chain((!rest.is_empty()).then_some(&last)) {
        let [a, b, c, d]: [u64; 4] = zerocopy::transmute!(*group);
        lanes = [fold(a ^ KEYS[0], b ^ lanes[0] ^ KEYS[1]), fold(c ^ KEYS[2], d ^ lanes[1] ^ KEYS[3])];
    }
    mix(lanes[0], lanes[1])
}

pub fn memory(mut seed: u64, memory: &impl Memory, address: u64, len: u64) -> Option<u64> {
    let mut buffer = [0; 256];
    for offset in (0..len).step_by(buffer.len()) {
        let piece = &mut buffer[..(len - offset).min(256) as usize];
        memory.read(address.checked_add(offset)?, piece)?;
        seed = bytes(seed, piece);
    }
    Some(seed)
}
