//! The call graph in Graphviz's language.

use std::io::{self, Write};

use profile::Profile;

use super::graph::{DETAIL_FONT_SIZE, Graph, Node};
use crate::escape;
use crate::export::palette;

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let graph = Graph::new(profile);
    let font = |color| format!(r#"fontname=Helvetica fontsize={DETAIL_FONT_SIZE} fontcolor="{color}""#);
    writeln!(out, "digraph profile {{")?;
    writeln!(out, r#"  node [shape=box style="filled,rounded" {}]"#, font(palette::INK))?;
    writeln!(out, "  edge [{}]", font(palette::MUTED))?;
    for (index, Node { name, details, tooltip, font_size, fill, border }) in graph.nodes.iter().enumerate() {
        let details: String = details.iter().map(|line| format!("<br/>{}", quoted(line))).collect();
        // Graphviz refuses an empty `font` element.
        let name = if name.is_empty() { " ".to_owned() } else { quoted(name) };
        write!(out, r#"  n{index} [label=<<font point-size="{font_size}">{name}</font>{details}> "#)?;
        writeln!(out, r#"tooltip="{}" fillcolor="{fill}" color="{border}"]"#, quoted(tooltip))?;
    }
    for edge in &graph.edges {
        let style = if edge.indirect { "dashed" } else { "solid" };
        let (weight, width, color) = (1 + (edge.fraction * 100.0) as u32, edge.width(), edge.color());
        write!(out, r#"  n{} -> n{} [label=" {}" "#, edge.from, edge.to, edge.label)?;
        writeln!(out, r#"weight={weight} penwidth={width:.2} color="{color}" style={style}]"#)?;
    }
    writeln!(out, "}}")
}

/// Graphviz expands `\N` and its kin even in HTML labels.
fn quoted(text: &str) -> String {
    escape::xml(text).replace('\\', r"\\")
}
