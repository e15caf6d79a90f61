//! The viewer: one page that holds its styles, its scripts and the profile.

mod code;
mod data;
pub(crate) mod document;
mod excerpts;
mod instructions;
mod kinds;
mod measures;
mod numbering;
mod thin;
mod tracks;

use std::io::{self, Write};

use profile::{Metric, Profile};

use crate::captions;
use document::{Columns, Document, parts};

const VIEWER: Document = Document {
    body: include_str!("body.html"),
    styles: parts!("styles/": "timeline.css", "lists.css", "flame.css", "inspector.css"),
    scripts: parts!("scripts/":
        "profile.js", "amounts.js", "tree.js", "costs.js", "splits.js", "paths.js", "search.js", "state.js",
        "navigation.js", "tags.js", "header.js", "measures.js", "lane-tree.js", "track.js", "lanes.js", "memory.js",
        "brush.js", "timeline.js", "flame-layout.js", "flame-paint.js", "flame.js", "sites.js", "hot-lines.js",
        "table.js", "lists.js", "absence.js", "instructions.js", "why.js", "source.js", "calls.js", "inspector.js",
        "main.js"
    ),
};

/// The metrics between which the page can switch.
pub const METRICS: &[Metric] =
    &[Metric::Time, Metric::ThreadTime, Metric::Peak, Metric::Allocated, Metric::Retained, Metric::Resident];

/// `profile` may have the samples of all [`METRICS`]. The page opens on its own.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut columns = Columns::default();
    let page = data::Page::new(profile, &mut columns);
    VIEWER.write(&captions::title(profile), &page, &columns, out)
}
