//! What the terminal behind each of our streams can show.

use std::env;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;

use render::terminal::Style;

/// Narrower than this, wrapped lines read better than cut ones.
const NARROWEST: usize = 40;

pub fn for_stdout() -> Style {
    style_of(io::stdout())
}

pub fn for_stderr() -> Style {
    style_of(io::stderr())
}

fn style_of(stream: impl AsFd + IsTerminal) -> Style {
    let setting = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let is_forced = ["FORCE_COLOR", "CLICOLOR_FORCE"].into_iter().filter_map(setting).any(|value| value != "0");
    let is_capable = stream.is_terminal() && setting("TERM").is_none_or(|terminal| terminal != "dumb");
    let asked = setting("COLUMNS").and_then(|columns| columns.parse().ok()).filter(|&columns| columns > 0);
    let width = asked.or_else(|| terminal_size::terminal_size_of(&stream).map(|(width, _)| usize::from(width.0)));
    Style {
        width: width.map(|width| width.max(NARROWEST)),
        colour: setting("NO_COLOR").is_none() && (is_forced || is_capable),
    }
}
