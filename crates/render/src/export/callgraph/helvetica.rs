//! The widths of text in Helvetica, which every PDF reader has, and which Arial and Liberation Sans share.

/// In thousandths of the font's size, from the space to the tilde.
#[rustfmt::skip]
const ASCII_WIDTHS: [u16; 95] = [
    278, 278, 355, 556, 556, 889, 667, 191, 333, 333, 389, 584, 278, 333, 278, 278,
    556, 556, 556, 556, 556, 556, 556, 556, 556, 556, 278, 278, 584, 584, 584, 556,
    1015, 667, 667, 722, 722, 667, 611, 778, 722, 278, 500, 667, 556, 833, 722, 778,
    667, 778, 722, 667, 611, 722, 667, 944, 667, 667, 611, 278, 278, 278, 469, 556,
    333, 556, 556, 500, 556, 556, 278, 556, 556, 222, 222, 500, 222, 833, 556, 556,
    556, 556, 333, 500, 278, 556, 500, 722, 500, 500, 500, 334, 260, 334, 584,
];

/// Exact for ASCII, and on the wide side for the rest.
pub fn width(text: &str, font_size: f32) -> f32 {
    let thousandths = text.chars().map(|c| match c {
        ' '..='~' => ASCII_WIDTHS[c as usize - ' ' as usize],
        '·' => 278,
        ..'\u{2000}' => 667,
        _ => 1100,
    });
    thousandths.map(f32::from).sum::<f32>() * font_size / 1000.0
}
