//! `symbolize FILE [ADDRESS...]` prints the frames at hexadecimal addresses of an ELF file, or at the start of each
//! of its functions. `symbolize FILE --inferred` prints the names that would be recovered if it were stripped, each
//! beside the real symbol. How long it took goes to stderr.

use std::path::Path;
use std::time::Instant;

use coresample_runtimes::{Options, Session, fuzzed};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (path, rest) = arguments.split_first().ok_or("usage: symbolize FILE [ADDRESS... | --inferred]")?;
    let bytes = std::fs::read(path)?.leak();

    let (started, mut session) = (Instant::now(), Session::new(Options::default()));
    let module = session.open(Path::new(path), bytes);
    let symbols = &module.binary.symbols;
    if rest == ["--inferred"] {
        let inferred = fuzzed::inferred_names(symbols);
        eprintln!("{} names in {:.1?}", inferred.all().len(), started.elapsed());
        for function in inferred.all() {
            let symbol = symbols.symbol_at(function.extent.start).map_or("", |symbol| symbol.raw_name);
            println!("{:x}\t{}\t{symbol}", function.extent.start, function.name);
        }
        return Ok(());
    }

    let mut addresses = rest.iter().map(|text| u64::from_str_radix(text, 16)).collect::<Result<Vec<_>, _>>()?;
    if addresses.is_empty() {
        addresses.extend(symbols.symbols().map(|symbol| symbol.extent.start));
    }
    let mut first = None;
    for &address in &addresses {
        let frames = module.frames(address);
        first.get_or_insert_with(|| started.elapsed());
        for (depth, frame) in frames.iter().enumerate() {
            let symbol = symbols.symbol_at(address).filter(|_| depth == 0).map_or("", |symbol| symbol.raw_name);
            let file = frame.file.as_ref().map_or("", |file| &file.path);
            println!("{address:x}\t{}\t{file}:{}\t{symbol}", frame.function.name, frame.line);
        }
    }
    for note in session.take_notes() {
        eprintln!("{note}");
    }
    eprintln!("first lookup {:.1?}, all {} in {:.1?}", first.unwrap_or_default(), addresses.len(), started.elapsed());
    Ok(())
}
