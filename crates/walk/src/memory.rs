//! Reading memory that may not be there.

use zerocopy::{FromBytes, IntoBytes};

/// An address space: our own under a fault guard, another process's, a copied stack, or a file.
pub trait Memory {
    /// Fills all of `buffer`, or fails.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()>;

    fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes).map(|()| u64::from_ne_bytes(bytes))
    }

    fn value<T: FromBytes + IntoBytes>(&self, address: u64) -> Option<T>
    where
        Self: Sized,
    {
        let mut value = T::new_zeroed();
        self.read(address, value.as_mut_bytes()).map(|()| value)
    }

    /// The string that ends with a zero byte, if it fits into `buffer` with that byte.
    fn c_string<'a>(&self, address: u64, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        const PIECE: u64 = 64;
        let mut len = 0;
        while len < buffer.len() {
            // Aligned pieces never cross into a page that the string does not reach.
            let from = address.checked_add(len as u64)?;
            let end = buffer.len().min(len + (PIECE - from % PIECE) as usize);
            let piece = &mut buffer[len..end];
            self.read(from, piece)?;
            if let Some(rest) = piece.iter().position(|&byte| byte == 0) {
                return Some(&buffer[..len + rest]);
            }
            len = end;
        }
        None
    }
}

impl Memory for &dyn Memory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        (**self).read(address, buffer)
    }
}

/// Bytes whose addresses are their offsets.
impl Memory for &[u8] {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        buffer.copy_from_slice(self.get(usize::try_from(address).ok()?..)?.get(..buffer.len())?);
        Some(())
    }
}
