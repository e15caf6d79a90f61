//! Numbers as people read them.

/// Three significant digits at most: `840 µs`, `12.0 ms`, `1.25 s`, `3,600 s`.
pub fn duration(ns: u64) -> String {
    let (value, unit) = match ns {
        0 => return "0 s".into(),
        1..999_500 => return format!("{:.0} µs", ns as f64 / 1e3),
        999_500..999_500_000 => (ns as f64 / 1e6, "ms"),
        _ => (ns as f64 / 1e9, "s"),
    };
    format!("{} {unit}", significant(value))
}

/// Three significant digits at most, in powers of 1,000: `512 B`, `4.10 kB`, `120 MB`, `1.25 GB`.
pub fn bytes(bytes: u64) -> String {
    let (size, unit) = byte_unit(bytes);
    format!("{} {unit}", if size == 1.0 { bytes.to_string() } else { significant(bytes as f64 / size) })
}

/// A margin of error in the unit that [`bytes`] gives its figure: `±14` for `120 MB`.
pub fn byte_margin(margin: u64, of_bytes: u64) -> String {
    match margin as f64 / byte_unit(of_bytes).0 {
        0.0 => "±0".into(),
        value @ ..0.995 => format!("±{:.2}", value.max(0.01)),
        value @ ..9.95 => format!("±{value:.1}"),
        value => format!("±{value:.0}"),
    }
}

fn byte_unit(bytes: u64) -> (f64, &'static str) {
    let smaller = [(1.0, "B"), (1e3, "kB"), (1e6, "MB"), (1e9, "GB")];
    smaller.into_iter().find(|(size, _)| bytes as f64 / size < 999.5).unwrap_or((1e12, "TB"))
}

fn significant(value: f64) -> String {
    match value {
        ..9.995 => format!("{value:.2}"),
        ..99.95 => format!("{value:.1}"),
        _ => count(value.round() as u64),
    }
}

/// A share from 0 to 1. Only the whole reads as 100%, and only none of it as 0%.
pub fn percent(share: f64) -> String {
    match share {
        ..=0.0 => "0%".into(),
        ..0.0005 => "<0.1%".into(),
        1.0.. => "100%".into(),
        _ => format!("{:.1}%", (share * 100.0).min(99.9)),
    }
}

/// A margin of error from 0 to 1, in percentage points.
pub fn margin(margin: f64) -> String {
    match margin * 100.0 {
        points @ ..9.95 => format!("±{:.1}", points.max(0.1)),
        points => format!("±{points:.0}"),
    }
}

/// With commas between thousands.
pub fn count(number: u64) -> String {
    let mut digits = number.to_string();
    for position in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(position, ',');
    }
    digits
}

/// `1 thread`, `2 threads`, `2 processes`.
pub fn counted(number: u64, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", count(number))
}
