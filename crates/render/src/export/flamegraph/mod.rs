//! A flame graph in one SVG file. It is complete without its script, which adds zoom and search.
//!
//! The `inferno` crate draws such graphs too, but under the CDDL, which `deny.toml` does not allow.

use std::io::{self, Write};

use profile::{Function, Layer, Profile};

use super::palette::{self, Color};
use super::preorder::Preorder;
use crate::figures;
use crate::labels::Labels;
use crate::{captions, escape};

const STYLE: &str = include_str!("flamegraph.css");
const SCRIPT: &str = include_str!("flamegraph.js");

const HEADER_HEIGHT: usize = 104;
const ROW_HEIGHT: usize = 20;
/// Boxes under this fraction of the total are not drawn, which bounds the file. Their time stays in their callers.
const NARROWEST: f64 = 1e-4;

struct FlameBox {
    name: String,
    tooltip: String,
    color: Color,
    row: usize,
    start_ns: u64,
    total_ns: u64,
}

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let boxes = boxes(profile);
    let height = HEADER_HEIGHT + ROW_HEIGHT * (boxes.iter().map(|flame| flame.row).max().unwrap_or(0) + 2);
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{height}">"#)?;
    writeln!(out, "<style>\n{STYLE}</style>")?;
    writeln!(out, r#"<rect width="100%" height="100%" fill="{}"/>"#, palette::PAPER)?;
    write_header(profile, out)?;

    writeln!(out, r#"<svg id="boxes" x="1%" y="{HEADER_HEIGHT}" width="98%">"#)?;
    let percent = |ns| 100.0 * ns as f64 / boxes[0].total_ns.max(1) as f64;
    for FlameBox { name, tooltip, color, row, start_ns, total_ns } in &boxes {
        let (x, y, width) = (percent(*start_ns), row * ROW_HEIGHT, percent(*total_ns));
        write!(out, r#"<svg x="{x:.4}%" y="{y}" width="{width:.4}%" height="{ROW_HEIGHT}" "#)?;
        write!(out, r#"data-start="{start_ns}" data-ns="{total_ns}"><title>{tooltip}</title>"#)?;
        writeln!(out, r#"<rect width="100%" height="100%" fill="{color}"/><text x="5" y="14">{name}</text></svg>"#)?;
    }
    writeln!(out, "</svg>\n<script><![CDATA[\n{SCRIPT}]]></script>\n</svg>")
}

fn write_header(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let title = escape::xml(&captions::shortened(&captions::title(profile), 90));
    writeln!(out, r#"<svg x="1%" width="98%"><text class="heading" y="28">{title}</text>"#)?;
    writeln!(out, r#"<text class="quiet" y="48">{}</text>"#, captions::summary(profile))?;

    let mut by_layer = Layer::ALL.map(|_| 0);
    for sample in &profile.samples {
        by_layer[profile.leaf_layer(sample.stack) as usize] += sample.weight_ns;
    }
    let total_ns = profile.total_ns().max(1);
    let present = |&layer: &Layer| profile.functions.rows().iter().any(|function| function.layer == layer);
    for (index, layer) in Layer::ALL.into_iter().filter(present).enumerate() {
        let (x, percent) = (index * 136, figures::percent(by_layer[layer as usize] as f64 / total_ns as f64));
        writeln!(out, r#"<rect x="{x}" y="60" width="12" height="12" rx="3" fill="{}"/>"#, palette::of(layer))?;
        writeln!(out, r#"<text x="{}" y="70">{} {}</text>"#, x + 17, layer.name(), escape::xml(&percent))?;
    }
    writeln!(out, r#"<text id="status" class="quiet" y="94"/></svg>"#)
}

/// The root and then the call tree, with escaped text.
fn boxes(profile: &Profile) -> Vec<FlameBox> {
    let total_ns = profile.total_ns();
    let labels = Labels::new(profile);
    let flame_box = |function: &Function, home: &str, row, start_ns, ns| {
        let name = escape::xml(&function.name);
        let place = if home.is_empty() { String::new() } else { format!(" ({home})") };
        let tooltip = escape::xml(&format!("{}{place}: {}", function.name, captions::share(ns, total_ns)));
        FlameBox { name, tooltip, color: palette::of(function.layer), row, start_ns, total_ns: ns }
    };
    let mut boxes = vec![flame_box(&Function::new(captions::ROOT, Layer::Other), "", 0, 0, total_ns)];
    // For each depth down to the current one, where the next box starts.
    let mut next_start = vec![0];
    for node in Preorder::of_functions(profile).nodes {
        next_start.truncate(node.depth + 1);
        let start_ns = next_start[node.depth];
        next_start[node.depth] += node.total_ns;
        next_start.push(start_ns);
        if node.total_ns as f64 >= total_ns as f64 * NARROWEST {
            let function = &profile.functions[node.key];
            boxes.push(flame_box(function, &labels.home(node.key), node.depth + 1, start_ns, node.total_ns));
        }
    }
    boxes
}
