//! Reading an input as a series of choices, for targets that plain garbage would never get into.

pub struct Choices<'a>(pub &'a [u8]);

impl<'a> Choices<'a> {
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    /// Up to `most`, and at most 255.
    pub fn count(&mut self, most: usize) -> usize {
        usize::from(self.byte()) % (most + 1)
    }

    pub fn bytes(&mut self, most: usize) -> &'a [u8] {
        let len = self.count(most).min(self.0.len());
        self.0.split_off(..len).unwrap_or_default()
    }

    /// Anything, with a liking for the ends of ranges.
    pub fn number(&mut self) -> u64 {
        match self.count(3) {
            0 => self.byte().into(),
            1 => !u64::from(self.byte()),
            2 => (1u64 << self.count(63)).wrapping_sub(self.count(1) as u64),
            _ => u64::from_le_bytes(std::array::from_fn(|_| self.byte())),
        }
    }

    /// Mostly `usual`.
    pub fn or_wild(&mut self, usual: u64) -> u64 {
        if self.byte() < 232 { usual } else { self.number() }
    }
}

pub fn noise() -> Vec<Vec<u8>> {
    let byte = |seed, index| (walk::hash::mix(walk::hash::mix(seed, index), 0) >> 24) as u8;
    (1..=8).map(|seed| (0..3000).map(|index| byte(seed, index)).collect()).collect()
}
