//! Names, paths and sources come from the profiled program. These keep them text in every output.

use std::borrow::Cow;
use std::fmt::Write;

/// Text in which nothing can steer a terminal, break the line or reorder what stands around it.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_active = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_active) {
        return text.into();
    }
    let mut escaped = String::new();
    for character in text.chars() {
        let _ = match character {
            _ if !is_active(character) => escaped.write_char(character),
            '\n' | '\r' | '\t' => write!(escaped, "{}", character.escape_default()),
            ..='\u{ff}' => write!(escaped, "\\x{:02x}", character as u32),
            _ => write!(escaped, "\\u{:04x}", character as u32),
        };
    }
    escaped.into()
}

/// Safe in SVG and HTML, as an element's content and as a quoted attribute.
pub(crate) fn xml(text: &str) -> String {
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
