//! Building C strings without a heap.

use core::ffi::CStr;

/// Bytes that are followed by a zero.
pub struct Text<const N: usize> {
    bytes: [u8; N],
    len: usize,
}

impl<const N: usize> Text<N> {
    /// Nothing if the parts do not fit.
    pub fn of(parts: &[&[u8]]) -> Option<Self> {
        let mut bytes = [0; N];
        let len = join(&mut bytes, parts)?.count_bytes();
        Some(Self { bytes, len })
    }

    /// `fill` returns how much of the buffer it has used.
    pub fn filled_by(fill: impl FnOnce(&mut [u8]) -> usize) -> Self {
        let mut bytes = [0; N];
        let len = fill(&mut bytes[..N - 1]);
        Self { bytes, len }
    }

    pub fn get(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    pub fn c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }
}

/// Writes to the start of `rest`, and moves that on.
pub fn append(rest: &mut &mut [u8], bytes: &[u8]) -> Option<()> {
    rest.split_off_mut(..bytes.len()).map(|place| place.copy_from_slice(bytes))
}

/// Joins parts into a C string, if they fit.
pub fn join<'a>(buffer: &'a mut [u8], parts: &[&[u8]]) -> Option<&'a CStr> {
    let mut rest = &mut *buffer;
    parts.iter().chain([&&b"\0"[..]]).try_for_each(|part| append(&mut rest, part))?;
    CStr::from_bytes_until_nul(buffer).ok()
}

pub fn decimal(mut number: u32, buffer: &mut [u8; 10]) -> &[u8] {
    let digits = &mut buffer[..=number.checked_ilog10().unwrap_or(0) as usize];
    for digit in digits.iter_mut().rev() {
        (*digit, number) = (b'0' + (number % 10) as u8, number / 10);
    }
    digits
}
