//! Folded stacks: `outer (file:line);inner (module) WEIGHT`, root first, one stack a line.
//!
//! Weights are microseconds, or bytes.

use std::collections::BTreeMap;
use std::io::{self, Write};

use profile::{Frame, Profile, Unit};

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let labels = profile.frames.map(|frame| label(profile, frame));
    let mut rows = BTreeMap::<Vec<&str>, u64>::new();
    for (stack, &value) in profile.self_values(profile.metric).iter().filter(|&(_, &value)| value > 0) {
        let frames = profile.frames_down(stack).into_iter().map(|frame| labels[frame].as_str());
        *rows.entry(frames.collect()).or_default() += value;
    }
    // Rounding the running total keeps the sum of the rows exact.
    let step = if profile.unit() == Unit::Nanoseconds { 1000 } else { 1 };
    let (mut total, mut written) = (0, 0);
    for (frames, value) in rows {
        total += value;
        let weight = (total + step / 2) / step - written;
        written += weight;
        writeln!(out, "{} {weight}", frames.join(";"))?;
    }
    Ok(())
}

fn label(profile: &Profile, frame: &Frame) -> String {
    let function = &profile.functions[frame.function];
    let place = match (frame.file.map(|file| &profile.files[file].path), function.module) {
        (Some(path), _) if frame.line > 0 => Some(format!("{path}:{}", frame.line)),
        (_, Some(module)) => Some(profile.modules[module].name().to_owned()),
        (path, None) => path.cloned(),
    };
    // Readers take the last pair of parentheses for the place.
    let label = match place {
        Some(place) => format!("{} ({})", function.name, place.replace('(', "[").replace(')', "]")),
        None => function.name.clone(),
    };
    // The format has no escapes, so its separators give way to look-alikes.
    label.replace(';', ",").replace(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'), " ")
}
