//! Prints one layout table, or decodes line tables with it, for the tests that check both against real interpreters.
//!
//!     layout 3.14 [objects] [free-threaded] [trace-refs]
//!     layout 3.14 lines < "FIRST_LINE HEX" lines

use std::{env, io};

use coresample_walk::cpython::{Build, DebugOffsets, Layout, ObjectLayout, Version, lines};

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let has = |option: &str| arguments.iter().any(|argument| argument == option);
    let (major, minor) = arguments[0].split_once('.').expect("a version");
    let version = Version(major.parse::<u16>().unwrap() * 100 + minor.parse::<u16>().unwrap());
    if has("lines") {
        return io::stdin().lines().for_each(|line| decode(version, &line.unwrap()));
    }
    let build = Build { free_threaded: has("free-threaded"), traces_references: has("trace-refs") };
    let layout = Layout::of(version, build).expect("a known version");
    if has("objects") {
        return println!("{:#?}", ObjectLayout::of(&layout).expect("a version whose tasks can be read"));
    }
    println!("{layout:#?}");
    println!("debug_free_threaded: {},", DebugOffsets::FREE_THREADED);
    println!("debug_runtime_interpreters: {},", DebugOffsets::RUNTIME_INTERPRETERS);
    println!("debug_interpreter_next: {},", DebugOffsets::INTERPRETER_NEXT);
    println!("debug_interpreter_threads: {},", DebugOffsets::INTERPRETER_THREADS);
}

fn decode(version: Version, line: &str) {
    let (first_line, hex) = line.split_once(' ').expect("a first line and a table");
    let table: Vec<_> = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect();
    let ranges = lines::ranges(version, &table, first_line.parse().unwrap());
    println!("{}", ranges.map(|range| format!("{}:{} ", range.end, range.line.unwrap_or(0))).collect::<String>());
}
