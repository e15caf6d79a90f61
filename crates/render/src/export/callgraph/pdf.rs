//! The call graph as a PDF of one page, in a font that every reader has.

use std::io::{self, Write};

use pdf_writer::{Content, Finish, Name, Pdf, Rect, Ref, Str, TextStr};
use profile::Profile;

use super::drawing::{DASHES, Drawing, Path, Text};
use super::graph::Graph;
use super::helvetica;
use crate::captions;
use crate::escape::printable;
use crate::export::palette::Color;

const FONT: Name = Name(b"F1");
/// Readers refuse larger pages.
const LONGEST_SIDE: f32 = 14_400.0;
const WIN_ANSI_ELLIPSIS: u8 = 0x85;

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let drawing = Drawing::new(&Graph::new(profile), width);
    let scale = (LONGEST_SIDE / drawing.size.x.max(drawing.size.y)).min(1.0);
    let mut content = Content::new();
    content.transform([scale, 0.0, 0.0, -scale, 0.0, drawing.size.y * scale]);
    for figure in &drawing.figures {
        figure.paths.iter().for_each(|path| draw_path(path, &mut content));
        figure.texts.iter().for_each(|text| draw_text(text, &mut content));
    }

    let [catalog, pages, page, font, stream, info] = [1, 2, 3, 4, 5, 6].map(Ref::new);
    let mut pdf = Pdf::new();
    pdf.catalog(catalog).pages(pages);
    pdf.pages(pages).kids([page]).count(1);
    let mut page = pdf.page(page);
    page.parent(pages).contents(stream).media_box(Rect::new(0.0, 0.0, drawing.size.x * scale, drawing.size.y * scale));
    page.resources().fonts().pair(FONT, font);
    page.finish();
    pdf.type1_font(font).base_font(Name(b"Helvetica")).encoding_predefined(Name(b"WinAnsiEncoding"));
    pdf.stream(stream, &content.finish());
    pdf.document_info(info).title(TextStr(&printable(&captions::title(profile)))).producer(TextStr("coresample"));
    out.write_all(&pdf.finish())
}

fn draw_path(path: &Path, content: &mut Content) {
    let [red, green, blue] = components(path.stroke);
    content.set_stroke_rgb(red, green, blue).set_line_width(path.width);
    content.set_dash_pattern(DASHES.into_iter().filter(|_| path.dashed), 0.0);
    if let Some([red, green, blue]) = path.fill.map(components) {
        content.set_fill_rgb(red, green, blue);
    }
    content.move_to(path.points[0].x, path.points[0].y);
    for curve in path.points[1..].chunks_exact(3) {
        content.cubic_to(curve[0].x, curve[0].y, curve[1].x, curve[1].y, curve[2].x, curve[2].y);
    }
    match path.fill {
        Some(_) => content.close_fill_nonzero_and_stroke(),
        None => content.stroke(),
    };
}

/// Searching and copying get the true text, whatever the font can show.
fn draw_text(text: &Text, content: &mut Content) {
    let [red, green, blue] = components(text.color);
    let left = text.at.x - width(&text.content, text.size) / 2.0;
    let encoded: Vec<_> =
        showable(&text.content).chars().map(|c| u8::try_from(c).unwrap_or(WIN_ANSI_ELLIPSIS)).collect();
    content.set_fill_rgb(red, green, blue).begin_text().set_font(FONT, text.size);
    content.set_text_matrix([1.0, 0.0, 0.0, -1.0, left, text.at.y]);
    content.begin_marked_content_with_properties(Name(b"Span")).properties().actual_text(TextStr(&text.content));
    content.show(Str(&encoded)).end_marked_content().end_text();
}

/// The text with escapes such as `\u{3c3}` for the characters that the font lacks.
fn showable(text: &str) -> String {
    text.chars().map(|c| if c <= 'ÿ' || c == '…' { c.to_string() } else { c.escape_unicode().to_string() }).collect()
}

fn width(text: &str, font_size: f32) -> f32 {
    helvetica::width(&showable(text), font_size)
}

fn components(color: Color) -> [f32; 3] {
    color.0.map(|component| f32::from(component) / 255.0)
}
