//! The call graph as SVG.

use std::io::{self, Write};

use profile::Profile;

use super::drawing::{DASHES, Drawing, Path, Point, Text};
use super::graph::Graph;
use super::helvetica;
use crate::escape;
use crate::export::palette;

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let drawing = Drawing::new(&Graph::new(profile), helvetica::width);
    let (width, height) = (drawing.size.x.ceil(), drawing.size.y.ceil());
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    write!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" "#)?;
    write!(out, r#"viewBox="0 0 {width} {height}" text-anchor="middle" "#)?;
    writeln!(out, r#"font-family="Helvetica, Arial, 'Liberation Sans', sans-serif">"#)?;
    writeln!(out, r#"<rect width="100%" height="100%" fill="{}"/>"#, palette::PAPER)?;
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
