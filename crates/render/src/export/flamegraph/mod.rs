//! A flame graph in one SVG file. It is complete without its script, which adds zoom and search.
//!
//! The `inferno` crate draws such graphs too, but under the CDDL, which `deny.toml` does not allow.

use std::cmp::Reverse;
use std::io::{self, Write};

use profile::{Function, FunctionId, Layer, Profile};

use super::palette::{self, Color};
use super::preorder::{Node, Preorder};
use crate::figures;
use crate::labels::Labels;
use crate::{captions, escape};

const STYLE: &str = include_str!("flamegraph.css");
const SCRIPT: &str = include_str!("flamegraph.js");

const HEADER_HEIGHT: usize = 104;
const ROW_HEIGHT: usize = 20;
/// Boxes under this fraction of the total are not drawn. Their weight stays in their callers.
const NARROWEST: f64 = 1e-4;
/// These bound the file, however deep the stacks and long the names are. The widest boxes are drawn.
const MOST_BOXES: usize = 8_000;
const LONGEST_NAME: usize = 120;
/// The picture is as tall as its boxes with this fraction of the width need. Zooming brings the deeper ones into view.
const VISIBLE: f64 = 5e-3;

struct FlameBox {
    name: String,
    tooltip: String,
    color: Color,
    row: usize,
    start: u64,
    total: u64,
}

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let (boxes, left_out) = boxes(profile);
    let visible = boxes.iter().filter(|flame| flame.total as f64 >= boxes[0].total as f64 * VISIBLE);
    let height = HEADER_HEIGHT + ROW_HEIGHT * (visible.map(|flame| flame.row).max().unwrap_or(0) + 2);
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{height}">"#)?;
    writeln!(out, "<style>\n{STYLE}</style>")?;
    writeln!(out, r#"<rect width="100%" height="100%" fill="{}"/>"#, palette::PAPER)?;

    writeln!(out, r#"<svg id="boxes" x="1%" y="{HEADER_HEIGHT}" width="98%" data-left-out="{left_out}">"#)?;
    let unit = profile.unit().symbol();
    let percent = |value| 100.0 * value as f64 / boxes[0].total.max(1) as f64;
    for FlameBox { name, tooltip, color, row, start, total } in &boxes {
        let (x, y, width) = (percent(*start), row * ROW_HEIGHT, percent(*total));
        write!(out, r#"<svg x="{x:.4}%" y="{y}" width="{width:.4}%" height="{ROW_HEIGHT}" "#)?;
        write!(out, r#"data-start="{start}" data-{unit}="{total}"><title>{tooltip}</title>"#)?;
        writeln!(out, r#"<rect width="100%" height="100%" fill="{color}"/><text x="5" y="14">{name}</text></svg>"#)?;
    }
    writeln!(out, "</svg>")?;
    write_header(profile, left_out, out)?;
    writeln!(out, "<script><![CDATA[\n{SCRIPT}]]></script>\n</svg>")
}

/// It comes after the boxes, since the script keeps it above them as they scroll.
fn write_header(profile: &Profile, left_out: usize, out: &mut dyn Write) -> io::Result<()> {
    let title = escape::xml(&captions::shortened(&captions::title(profile), 90));
    writeln!(out, r#"<g id="header"><rect width="100%" height="{HEADER_HEIGHT}" fill="{}"/>"#, palette::PAPER)?;
    writeln!(out, r#"<svg x="1%" width="98%"><text class="heading" y="28">{title}</text>"#)?;
    let remark = match left_out {
        0 => String::new(),
        _ => format!("; {} too narrow or too deep to draw", figures::counted(left_out as u64, "frame")),
    };
    writeln!(out, r#"<text class="quiet" y="48">{}{remark}</text>"#, captions::summary(profile))?;

    let mut by_layer = Layer::ALL.map(|_| 0);
    for sample in &profile.samples {
        by_layer[profile.leaf_layer(sample.stack) as usize] += sample.value;
    }
    let total = profile.total().max(1);
    let present = |&layer: &Layer| profile.functions.rows().iter().any(|function| function.layer == layer);
    for (index, layer) in Layer::ALL.into_iter().filter(present).enumerate() {
        let (x, percent) = (index * 136, figures::percent(by_layer[layer as usize] as f64 / total as f64));
        writeln!(out, r#"<rect x="{x}" y="60" width="12" height="12" rx="3" fill="{}"/>"#, palette::of(layer))?;
        writeln!(out, r#"<text x="{}" y="70">{} {}</text>"#, x + 17, layer.name(), escape::xml(&percent))?;
    }
    writeln!(out, r#"<text id="status" class="quiet" y="94"/></svg></g>"#)
}

/// The root and then the call tree, with escaped text; and how many boxes were left out.
fn boxes(profile: &Profile) -> (Vec<FlameBox>, usize) {
    let total = profile.total();
    let labels = Labels::new(profile);
    let flame_box = |function: &Function, home: &str, row, start, value| {
        let [name, home] = [&function.name, home].map(|text| captions::shortened(text, LONGEST_NAME));
        let place = if home.is_empty() { String::new() } else { format!(" ({home})") };
        let tooltip = escape::xml(&format!("{name}{place}: {}", captions::share(value, total, profile.unit())));
        FlameBox { name: escape::xml(&name), tooltip, color: palette::of(function.layer), row, start, total: value }
    };
    let mut boxes = vec![flame_box(&Function::new(captions::ROOT, Layer::Other), "", 0, 0, total)];
    // For each depth down to the current one, where the next box starts.
    let mut next_start = vec![0];
    let nodes = Preorder::of_functions(profile).nodes;
    for (node, is_drawn) in nodes.iter().zip(widest(&nodes, total)) {
        next_start.truncate(node.depth + 1);
        let start = next_start[node.depth];
        next_start[node.depth] += node.total;
        next_start.push(start);
        if is_drawn {
            let function = &profile.functions[node.key];
            boxes.push(flame_box(function, &labels.home(node.key), node.depth + 1, start, node.total));
        }
    }
    let left_out = nodes.len() + 1 - boxes.len();
    (boxes, left_out)
}

/// For each node, whether it is drawn. One that is has its callers drawn too.
fn widest(nodes: &[Node<FunctionId>], total: u64) -> Vec<bool> {
    let mut rows: Vec<_> =
        (0..nodes.len()).filter(|&row| nodes[row].total as f64 >= total as f64 * NARROWEST).collect();
    rows.sort_by_key(|&row| (Reverse(nodes[row].total), nodes[row].depth));
    let mut is_drawn = vec![false; nodes.len()];
    rows.into_iter().take(MOST_BOXES).for_each(|row| is_drawn[row] = true);
    is_drawn
}
