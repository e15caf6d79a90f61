//! `python -m coresample` names its interpreter, which then takes the place of the active environment's.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use clap::ArgMatches;

/// `words` is the command line that `matches` was parsed from. Nothing comes back if it needs no change.
pub fn name_in(mut words: Vec<OsString>, matches: &ArgMatches) -> Option<Vec<OsString>> {
    let python = matches.get_one::<OsString>("python")?;
    let position = match matches.subcommand()? {
        ("run", run) => {
            let mut program = run.get_raw("words")?;
            let position = words.len() - program.len();
            program.next().filter(|first| is_for_python(first)).map(|_| position)?
        }
        ("doctor", doctor) if !doctor.args_present() => words.len(),
        _ => return None,
    };
    words.insert(position, python.clone());
    Some(words)
}

fn is_for_python(word: &OsStr) -> bool {
    let path = Path::new(word);
    let is_script = path.extension().is_some_and(|ending| ["py", "pyw", "pyc", "pyz"].iter().any(|&its| ending == its));
    matches!(word.as_encoded_bytes(), [b'-', b'm' | b'c', ..])
        || is_script && path.exists()
        || path.join("__main__.py").is_file()
}
