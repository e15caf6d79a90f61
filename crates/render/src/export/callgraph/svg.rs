//! The call graph as SVG.

use std::io::{self, Write};

use profile::{Layer, Profile};

use super::drawing::{DASHES, Drawing, Path, Point, Text};
use super::graph::Graph;
use super::helvetica;
use crate::escape;
use crate::export::palette;

/// The room for the key, above the graph.
const KEY_WIDTH: f32 = 760.0;
const KEY_HEIGHT: f32 = 52.0;

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let drawing = Drawing::new(&Graph::new(profile), helvetica::width);
    let (width, height) = (drawing.size.x.ceil().max(KEY_WIDTH), drawing.size.y.ceil() + KEY_HEIGHT);
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    write!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" "#)?;
    write!(out, r#"viewBox="0 -{KEY_HEIGHT} {width} {height}" text-anchor="middle" "#)?;
    write!(out, r#"style="max-width: 100%; height: auto" "#)?;
    writeln!(out, r#"font-family="Helvetica, Arial, 'Liberation Sans', sans-serif">"#)?;
    writeln!(out, r#"<rect y="-{KEY_HEIGHT}" width="100%" height="100%" fill="{}"/>"#, palette::PAPER)?;
    write_key(profile, out)?;
    for figure in &drawing.figures {
        writeln!(out, r#"<g class="{}"><title>{}</title>"#, figure.class, escape::xml(&figure.tooltip))?;
        figure.paths.iter().try_for_each(|path| write_path(path, out))?;
        for Text { content, at: Point { x, y }, size, color } in &figure.texts {
            let content = escape::xml(content);
            writeln!(out, r#"<text x="{x:.1}" y="{y:.1}" font-size="{size}" fill="{color}">{content}</text>"#)?;
        }
        writeln!(out, "</g>")?;
    }
    writeln!(out, "</svg>")
}

fn write_key(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, r#"<g class="key" text-anchor="start" font-size="13" fill="{}">"#, palette::MUTED)?;
    let quantity = profile.unit().quantity();
    let meaning =
        format!("Larger names have more {quantity} of their own, and wider arrows more {quantity} under the call.");
    writeln!(out, r#"<text x="12" y="-32">{meaning}</text>"#)?;
    let is_present = |&layer: &Layer| profile.functions.rows().iter().any(|function| function.layer == layer);
    let mut x = 12.0;
    for layer in Layer::ALL.into_iter().filter(is_present) {
        writeln!(out, r#"<rect x="{x:.0}" y="-21" width="12" height="12" rx="3" fill="{}"/>"#, palette::of(layer))?;
        writeln!(out, r#"<text x="{:.0}" y="-10">{}</text>"#, x + 16.0, layer.name())?;
        x += 28.0 + helvetica::width(layer.name(), 13.0);
    }
    writeln!(out, "</g>")
}

fn write_path(Path { points, fill, stroke, width, dashed }: &Path, out: &mut dyn Write) -> io::Result<()> {
    let points: Vec<_> = points.iter().map(|Point { x, y }| format!("{x:.1},{y:.1}")).collect();
    write!(out, r#"<path d="M{} C{}"#, points[0], points[1..].join(" "))?;
    match fill {
        Some(fill) => write!(out, r#"Z" fill="{fill}""#)?,
        None => write!(out, r#"" fill="none""#)?,
    }
    if *dashed {
        write!(out, r#" stroke-dasharray="{} {}""#, DASHES[0], DASHES[1])?;
    }
    writeln!(out, r#" stroke="{stroke}" stroke-width="{width:.2}"/>"#)
}
