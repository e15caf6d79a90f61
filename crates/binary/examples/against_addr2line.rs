//! `against_addr2line FILE...` holds our DWARF reader against the `addr2line` crate, for answers and for cost.
//!
//! Each FILE must hold its own DWARF, as a debug file does. Run `objcopy --decompress-debug-sections` on it first, or the
//! time is mostly that of decompressing. Both readers get the file from memory, and both look the address up in our symbol
//! table, copy each name and path, and demangle, as a profile needs. Each measurement has a new process.

#[path = "../tests/symbols/reference.rs"]
mod reference;

use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use coresample_binary::symbols::{Name, Symbols};
use coresample_binary::{Files, OwnFiles};
use reference::Reference;

/// The addresses of a long profile lie in a few hundred functions of a library.
const FUNCTIONS: usize = 300;
const ADDRESSES_PER_FUNCTION: u64 = 10;
/// Each run starts with another function.
const RUNS: usize = 9;
const ADDRESSES_PER_COMPARED_FUNCTION: u64 = 40;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.as_slice() {
        [flag, reader, path, addresses @ ..] if flag == "--measure" => {
            let addresses: Vec<u64> = addresses.iter().map(|text| text.parse().unwrap()).collect();
            measure(reader, Path::new(path), &addresses);
        }
        paths => paths.iter().for_each(|path| compare(Path::new(path))),
    }
}

fn open(path: &Path) -> (&'static [u8], Symbols) {
    let bytes = OwnFiles.map(path).unwrap_or_else(|| panic!("{} cannot be read", path.display()));
    (bytes, Symbols::new(bytes, path, Arc::new(OwnFiles)))
}

fn compare(path: &Path) {
    let (bytes, symbols) = open(path);
    let functions: Vec<_> = symbols.symbols().map(|symbol| symbol.extent).collect();
    let spread = |function: &std::ops::Range<u64>, count: u64| {
        function.clone().step_by((function.end - function.start).div_ceil(count).max(1) as usize)
    };

    let reference = Reference::new(bytes, path);
    let all: Vec<u64> = functions.iter().flat_map(|one| spread(one, ADDRESSES_PER_COMPARED_FUNCTION)).collect();
    let differing: Vec<_> = all.iter().filter_map(|&at| Some((at, reference.disagreement(&symbols, at)?))).collect();
    println!("{}: {} of {} addresses differ", path.display(), differing.len(), all.len());
    for (address, [ours, theirs]) in differing.iter().step_by(differing.len().div_ceil(3).max(1)) {
        println!("  {address:#x}\n    ours      {ours:?}\n    addr2line {theirs:?}");
    }

    let hot = functions.iter().step_by(functions.len().div_ceil(FUNCTIONS).max(1));
    let addresses: Vec<u64> = hot.flat_map(|function| spread(function, ADDRESSES_PER_FUNCTION)).collect();
    for reader in ["ours", "addr2line"] {
        let runs: Vec<Vec<f64>> = (0..RUNS)
            .map(|run| {
                let (before, after) = addresses.split_at(addresses.len() * run / RUNS);
                let mut child = Command::new(std::env::current_exe().unwrap());
                child.args(["--measure", reader]).arg(path).args(after.iter().chain(before).map(u64::to_string));
                let figures = String::from_utf8(child.output().unwrap().stdout).unwrap();
                figures.split_whitespace().map(|figure| figure.parse().unwrap()).collect()
            })
            .collect();
        let [first, all, memory] = [0, 1, 2].map(|column| median(runs.iter().map(|run| run[column]).collect()));
        println!("  {reader:9}  first {first:.1} ms, all {} {all:.1} ms, peak {memory:.1} MiB", addresses.len());
    }
}

/// Prints the CPU time up to the first answer and up to the last, and the growth of the peak memory.
fn measure(reader: &str, path: &Path, addresses: &[u64]) {
    let (bytes, symbols) = open(path);
    let (start_ms, start_mib) = (cpu_ms(), peak_mib());
    let reference = (reader == "addr2line").then(|| Reference::new(bytes, path));
    let look_up = |&address: &u64| match &reference {
        None => drop(black_box(symbols.frames_at(address))),
        Some(reference) => {
            black_box(symbols.symbol_at(address));
            for frame in reference.frames_at(address) {
                black_box((frame.raw_name.as_deref().map(Name::of_symbol), frame));
            }
        }
    };
    addresses[..1].iter().for_each(look_up);
    let first_ms = cpu_ms();
    addresses[1..].iter().for_each(look_up);
    println!("{} {} {}", first_ms - start_ms, cpu_ms() - start_ms, peak_mib() - start_mib);
}

fn cpu_ms() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 * 1e3 + time.tv_nsec as f64 / 1e6
}

fn peak_mib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()).unwrap();
    kib.parse::<f64>().unwrap() / 1024.0
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
