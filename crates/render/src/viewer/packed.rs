//! A long column of numbers as variable-length integers in base 64, which a browser takes in faster than JSON.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;

#[derive(Serialize)]
pub struct Packed {
    length: usize,
    base64: String,
}

impl FromIterator<u64> for Packed {
    fn from_iter<I: IntoIterator<Item = u64>>(numbers: I) -> Self {
        let (mut length, mut bytes) = (0, Vec::new());
        for mut number in numbers {
            while number >= 0x80 {
                bytes.push(number as u8 | 0x80);
                number >>= 7;
            }
            bytes.push(number as u8);
            length += 1;
        }
        Self { length, base64: BASE64_STANDARD.encode(bytes) }
    }
}
