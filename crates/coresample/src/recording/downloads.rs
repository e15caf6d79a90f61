//! Telling the user of debug files that come from a server.

use std::io::{self, IsTerminal, Write};
use std::sync::Mutex;

use capture::debuginfod::{self, Transfer};
use profile::Unit;
use render::escape::printable;

/// The module whose transfer was shown last.
static SHOWN: Mutex<String> = Mutex::new(String::new());
/// Back to the start of the line, which is cleared.
const ANEW: &str = "\r\x1b[K";

pub fn allow(is_quiet: bool) {
    debuginfod::allow_downloads(if is_quiet { |_| {} } else { show });
}

/// A terminal has one line that is kept current. Anything else gets a line for each file.
fn show(&Transfer { ref module, bytes, total_bytes }: &Transfer) {
    let is_new = SHOWN.lock().is_ok_and(|mut shown| std::mem::replace(&mut *shown, module.clone()) != *module);
    let (mut out, start) = (io::stderr(), format!("Fetching debug information for {}", printable(module)));
    let _ = match (out.is_terminal(), total_bytes) {
        (true, 0) => write!(out, "{ANEW}{start}"),
        (true, _) => write!(out, "{ANEW}{start}: {} of {}", Unit::Bytes.format(bytes), Unit::Bytes.format(total_bytes)),
        (false, _) if is_new => writeln!(out, "{start}"),
        (false, _) => Ok(()),
    };
}

/// Call it when the recording has ended.
pub fn conclude() {
    let mut out = io::stderr();
    if out.is_terminal() && SHOWN.lock().is_ok_and(|shown| !shown.is_empty()) {
        let _ = write!(out, "{ANEW}");
    }
    for Transfer { module, bytes, .. } in debuginfod::take_fetched() {
        let _ = writeln!(out, "Fetched debug information for {} ({}).", printable(&module), Unit::Bytes.format(bytes));
    }
}
