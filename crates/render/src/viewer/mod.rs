//! The viewer: one page that holds its styles, its scripts and the profile.

mod data;
mod packed;
mod thin;

use std::io::{self, Write};

use profile::Profile;
use serde::Serialize;
use serde_json::ser::Formatter;

use crate::{captions, escape};

const BODY: &str = include_str!("body.html");
const STYLES: [&str; 6] = [
    include_str!("styles/page.css"),
    include_str!("styles/header.css"),
    include_str!("styles/overlays.css"),
    include_str!("styles/timeline.css"),
    include_str!("styles/functions.css"),
    include_str!("styles/inspector.css"),
];
/// ES modules, each after those that it imports. Without their `import` lines they make one module.
const SCRIPTS: [&str; 19] = [
    include_str!("scripts/dom.js"),
    include_str!("scripts/figures.js"),
    include_str!("scripts/profile.js"),
    include_str!("scripts/costs.js"),
    include_str!("scripts/state.js"),
    include_str!("scripts/theme.js"),
    include_str!("scripts/tooltip.js"),
    include_str!("scripts/virtual-list.js"),
    include_str!("scripts/splitter.js"),
    include_str!("scripts/header.js"),
    include_str!("scripts/track.js"),
    include_str!("scripts/timeline.js"),
    include_str!("scripts/flame-layout.js"),
    include_str!("scripts/flame.js"),
    include_str!("scripts/table.js"),
    include_str!("scripts/syntax.js"),
    include_str!("scripts/source.js"),
    include_str!("scripts/inspector.js"),
    include_str!("scripts/main.js"),
];
/// The browser itself then keeps the page off the network.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">")?;
    writeln!(out, r#"<meta http-equiv="Content-Security-Policy" content="{POLICY}">"#)?;
    writeln!(out, r#"<meta name="viewport" content="width=device-width, initial-scale=1">"#)?;
    writeln!(out, "<title>{} · coresample</title>", escape::xml(&captions::title(profile)))?;
    writeln!(out, "<style>\n{}</style>\n{BODY}", STYLES.concat())?;

    write!(out, r#"<script id="profile" type="application/json">"#)?;
    data::Page::new(profile).serialize(&mut serde_json::Serializer::with_formatter(&mut *out, InScript))?;
    writeln!(out, "</script>\n<script type=\"module\">")?;
    for line in SCRIPTS.iter().flat_map(|script| script.lines()).filter(|line| !line.starts_with("import ")) {
        writeln!(out, "{line}")?;
    }
    writeln!(out, "</script>\n</html>")
}

/// JSON in which no string can end a `script` element or open a comment in it.
struct InScript;

impl Formatter for InScript {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, writer: &mut W, fragment: &str) -> io::Result<()> {
        writer.write_all(fragment.replace('<', r"\u003c").as_bytes())
    }
}
