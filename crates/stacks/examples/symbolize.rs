//! `symbolize FILE [ADDRESS...]` prints the frames at hexadecimal addresses of an ELF file, or at the start of each
//! of its functions. How long the lookups took goes to stderr.

use std::path::{Path, PathBuf};
use std::time::Instant;

use coresample_stacks::symbols::Symbols;

fn read(path: &Path) -> Option<&'static [u8]> {
    Some(std::fs::read(path).ok()?.leak())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let path = PathBuf::from(arguments.next().ok_or("usage: symbolize FILE [ADDRESS...]")?);
    let mut addresses = arguments.map(|text| u64::from_str_radix(&text, 16)).collect::<Result<Vec<_>, _>>()?;
    let bytes = read(&path).ok_or("the file cannot be read")?;

    let started = Instant::now();
    let symbols = Symbols::new(bytes, &path, read);
    if addresses.is_empty() {
        addresses.extend(symbols.symbols().map(|symbol| symbol.extent.start));
    }
    let mut first = None;
    for &address in &addresses {
        let frames = symbols.frames_at(address);
        first.get_or_insert_with(|| started.elapsed());
        for frame in frames {
            let name = frame.name.map(|name| name.short).unwrap_or_default();
            let (raw_name, file) = (frame.raw_name.unwrap_or_default(), frame.file.unwrap_or_default());
            println!("{address:x}\t{name}\t{}:{}\t{raw_name}", file.display(), frame.line);
        }
    }
    eprintln!("first lookup {:.1?}, all {} in {:.1?}", first.unwrap_or_default(), addresses.len(), started.elapsed());
    Ok(())
}
