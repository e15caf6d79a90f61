//! Parsers for the values of options.

use std::ops::RangeInclusive;

use clap::builder::{PossibleValuesParser, TypedValueParser};

/// One of a library type's values, by its name.
pub fn named<T: Copy + Send + Sync>(values: &'static [(&'static str, T)]) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(values.iter().map(|&(name, _)| name))
        .try_map(|given| values.iter().find(|(name, _)| *name == given).map(|&(_, value)| value).ok_or("unknown value"))
}

/// A percentage, with or without its sign, as a share in which 1 is all.
pub fn share(text: &str) -> Result<f64, &'static str> {
    amount(text.trim_end_matches('%')).map(|percent| percent / 100.0).ok_or("give a percentage such as 5 or 0.1")
}

/// Seconds, unless a unit follows.
pub fn nanoseconds(text: &str) -> Result<u64, &'static str> {
    const UNITS: [(&str, f64); 5] = [("us", 1e3), ("ms", 1e6), ("s", 1e9), ("m", 60e9), ("h", 3600e9)];
    let with_unit = UNITS.iter().find_map(|&(unit, ns)| Some((text.strip_suffix(unit)?, ns)));
    let (number, unit_ns) = with_unit.unwrap_or((text, 1e9));
    amount(number).map(|number| (number * unit_ns).round() as u64).ok_or("give a time such as 1.5, 200ms or 2m")
}

pub fn pid(text: &str) -> Result<u32, &'static str> {
    text.parse()
        .ok()
        .filter(|pid| (1..=i32::MAX as u32).contains(pid))
        .ok_or("give a process id, as `ps` or `pgrep` shows it")
}

/// One number, or the first and the last.
pub fn ranks(text: &str) -> Result<RangeInclusive<u32>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = first.parse().and_then(|first| Ok(first..=last.parse()?));
    range.ok().filter(|range| !range.is_empty()).ok_or("give ranks such as 0, 4-7 or 0,4-7")
}

fn amount(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
}
