//! One colour for each layer, the same in every picture.

use std::fmt;

use profile::Layer;

#[derive(Clone, Copy, PartialEq)]
pub struct Color(pub [u8; 3]);

pub const INK: Color = Color([0x1b, 0x20, 0x2b]);
pub const MUTED: Color = Color([0x5b, 0x64, 0x75]);
pub const PAPER: Color = Color([0xff, 0xff, 0xff]);

/// The terminal's hues, light enough for [`INK`] to be read on them.
pub fn of(layer: Layer) -> Color {
    Color(match layer {
        Layer::Python => [0x7c, 0xb0, 0xf5],
        Layer::Cython => [0x5f, 0xd0, 0xc5],
        Layer::Native => [0xf7, 0xb2, 0x67],
        Layer::Numba => [0xa2, 0xd3, 0x6f],
        Layer::PyPyJit => [0xc4, 0x9d, 0xf2],
        Layer::Jit => [0xf2, 0x9a, 0xd0],
        Layer::Interpreter => [0xad, 0xb0, 0xe0],
        Layer::Kernel => [0xf2, 0x84, 0x82],
        Layer::Other => [0xbf, 0xc4, 0xcc],
        Layer::OffCpu => [0xcf, 0xe3, 0xe6],
    })
}

impl Color {
    /// This colour, moved towards `other` by a fraction of the way.
    pub fn mixed(self, other: Self, fraction: f32) -> Self {
        Self([0, 1, 2].map(|i| (f32::from(self.0[i]) * (1.0 - fraction) + f32::from(other.0[i]) * fraction) as u8))
    }
}

impl fmt::Display for Color {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [red, green, blue] = self.0;
        write!(formatter, "#{red:02x}{green:02x}{blue:02x}")
    }
}
