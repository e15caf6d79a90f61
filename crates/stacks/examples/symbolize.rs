//! `symbolize FILE [ADDRESS...]` prints the frames at hexadecimal addresses of an ELF file, or at the start of each
//! of its functions. `symbolize FILE --inferred` prints the names that would be recovered if it were stripped, each
//! beside the real symbol. How long it took goes to stderr.

use std::path::{Path, PathBuf};
use std::time::Instant;

use coresample_stacks::module_names::ModuleNames;
use coresample_stacks::source_paths::SourcePaths;
use coresample_stacks::symbols::Symbols;

fn read(path: &Path) -> Option<&'static [u8]> {
    Some(std::fs::read(path).ok()?.leak())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (path, rest) = arguments.split_first().ok_or("usage: symbolize FILE [ADDRESS... | --inferred]")?;
    let path = PathBuf::from(path);
    let bytes = read(&path).ok_or("the file cannot be read")?;

    let started = Instant::now();
    let (symbols, names) = (Symbols::new(bytes, &path, read), ModuleNames::new(&path, &SourcePaths::default()));
    if rest == ["--inferred"] {
        let inferred = names.inferred(&symbols).all();
        eprintln!("{} names in {:.1?}", inferred.len(), started.elapsed());
        for function in inferred {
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
        let frames = names.frames_at(&symbols, address);
        first.get_or_insert_with(|| started.elapsed());
        for frame in frames.into_iter().map(|frame| frame.source) {
            let name = frame.name.map(|name| name.short).unwrap_or_default();
            let (raw_name, file) = (frame.raw_name.unwrap_or_default(), frame.file.unwrap_or_default());
            println!("{address:x}\t{name}\t{}:{}\t{raw_name}", file.display(), frame.line);
        }
    }
    for note in names.take_notes() {
        eprintln!("{note}");
    }
    eprintln!("first lookup {:.1?}, all {} in {:.1?}", first.unwrap_or_default(), addresses.len(), started.elapsed());
    Ok(())
}
