//! What the viewer and the page of a comparison share: one HTML file with its styles, its scripts and its data.
//! `scripts/common/payload.js` reads the data.

use std::io::{self, BufWriter, Write};

use base64::prelude::BASE64_STANDARD;
use base64::write::EncoderWriter;
use flate2::Compression;
use flate2::write::ZlibEncoder;
use serde::Serialize;

use crate::escape;

/// The texts of some files in one folder.
macro_rules! parts {
    ($folder:literal: $($name:literal),*) => { &[$(include_str!(concat!($folder, $name))),*] };
}
pub(crate) use parts;

const COMMON_STYLES: &[&str] = parts!("styles/common/": "page.css", "header.css", "overlays.css", "listing.css");
const COMMON_SCRIPTS: &[&str] = parts!("scripts/common/":
    "dom.js", "payload.js", "figures.js", "store.js", "address.js", "theme.js", "tooltip.js", "virtual-list.js",
    "splitter.js", "syntax.js"
);
/// The browser itself then keeps the page off the network.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";
/// Higher levels take several times as long, and save a few percent.
const COMPRESSION: Compression = Compression::new(4);

pub struct Document {
    pub body: &'static str,
    pub styles: &'static [&'static str],
    /// ES modules, each after those that it imports. Without their imports they make one module.
    pub scripts: &'static [&'static str],
}

/// Long columns of numbers as variable-length integers, which a browser takes in faster than JSON.
#[derive(Default)]
pub struct Columns(Vec<u8>);

#[derive(Serialize)]
pub struct Column {
    offset: usize,
    length: usize,
}

impl Columns {
    pub fn add(&mut self, numbers: impl IntoIterator<Item = u64>) -> Column {
        let mut column = Column { offset: self.0.len(), length: 0 };
        for mut number in numbers {
            while number >= 0x80 {
                self.0.push(number as u8 | 0x80);
                number >>= 7;
            }
            self.0.push(number as u8);
            column.length += 1;
        }
        column
    }
}

impl Document {
    pub fn write(&self, title: &str, data: &impl Serialize, columns: &Columns, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">")?;
        writeln!(out, r#"<meta http-equiv="Content-Security-Policy" content="{POLICY}">"#)?;
        writeln!(out, r#"<meta name="viewport" content="width=device-width, initial-scale=1">"#)?;
        writeln!(out, "<title>{} · coresample</title>", escape::xml(title))?;
        writeln!(out, "<style>\n{}{}</style>\n{}", COMMON_STYLES.concat(), self.styles.concat(), self.body)?;

        write!(out, r#"<script id="payload" type="application/octet-stream">"#)?;
        write_payload(data, columns, out)?;
        writeln!(out, "</script>\n<script type=\"module\">")?;
        let mut is_import = false;
        for line in COMMON_SCRIPTS.iter().chain(self.scripts).flat_map(|script| script.lines()) {
            is_import |= line.starts_with("import ");
            if !is_import {
                writeln!(out, "{line}")?;
            }
            is_import &= !line.ends_with(';');
        }
        writeln!(out, "</script>\n</html>")
    }
}

/// One line of JSON and then the columns, deflated and in base 64. No text of the program can thus end the element.
fn write_payload(data: &impl Serialize, columns: &Columns, out: &mut dyn Write) -> io::Result<()> {
    let mut payload = BufWriter::new(ZlibEncoder::new(EncoderWriter::new(out, &BASE64_STANDARD), COMPRESSION));
    serde_json::to_writer(&mut payload, data)?;
    payload.write_all(b"\n")?;
    payload.write_all(&columns.0)?;
    payload.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?.finish().map(drop)
}

pub fn text(raw: &str) -> String {
    escape::printable(raw).into_owned()
}
