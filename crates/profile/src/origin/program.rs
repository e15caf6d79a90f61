//! The installed package that a command starts, and the script that starts it.

use crate::{Process, Source, SourceFile};

use super::package_of;

/// The scripts that installers write are far shorter.
const MAX_LAUNCHER_BYTES: usize = 2048;

/// The package that the file starts, if it is a script that an installer has written for a command.
pub fn launched_by(file: &SourceFile) -> Option<String> {
    file.path.rsplit('/').nth(1).filter(|&folder| folder == "bin")?;
    let by_name = || file.name().replace('-', "_");
    let Source::Bytes(text) = &file.source else { return (!file.name().contains('.')).then(by_name) };
    let text = str::from_utf8(text).ok().filter(|text| text.len() <= MAX_LAUNCHER_BYTES)?;
    let statements = || text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let call = statements().next_back()?.strip_prefix("sys.exit(")?;
    if call.starts_with("load_entry_point(") {
        return Some(by_name());
    }
    let function = call.strip_suffix("())")?.split('.').next()?;
    let is_own_work =
        |line: &str| ["def ", "class ", "for ", "while ", "with "].iter().any(|word| line.starts_with(word));
    let imported = statements().find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
        ["from", module, "import", name] if name == function => module.split('.').next(),
        _ => None,
    });
    imported.filter(|_| !statements().any(is_own_work)).map(str::to_owned)
}

/// The package of `python -m PACKAGE`, or of an installed file that is run as a script.
pub fn run_by(process: &Process) -> Option<&str> {
    let mut words = process.command.iter().skip(1).map(String::as_str);
    while let Some(word) = words.next() {
        let Some(letters) = word.strip_prefix('-') else { return package_of(word) };
        // These are Python's options that take a value, which may be the next word.
        let Some(at) = letters.find(['m', 'c', 'W', 'X']).filter(|_| !letters.starts_with('-')) else { continue };
        let value = Some(&letters[at + 1..]).filter(|value| !value.is_empty()).or_else(|| words.next())?;
        match letters.as_bytes()[at] {
            b'm' => return value.split('.').next(),
            b'c' => return None,
            _ => {}
        }
    }
    None
}

/// The packages of arguments such as `shop.web:app`, with which servers and workers are told what to run.
pub fn named_by(process: &Process) -> impl Iterator<Item = &str> {
    let is_name = |text: &str| text.starts_with(|first: char| first.is_alphabetic() || first == '_');
    process.command.iter().skip(1).filter_map(move |word| {
        let (module, _) = word.split_once(':').filter(|&(module, object)| is_name(module) && is_name(object))?;
        module.split('.').next()
    })
}
