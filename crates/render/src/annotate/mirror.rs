//! The annotated tree: one listing for each source file, under a path that mirrors the file's own.
//!
//! Paths come from the recording, so they may hold anything. Those that leave here are relative, and consist of
//! plain names only.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use profile::Profile;
use rustc_hash::FxHashSet;

use super::{Annotator, Options};
use crate::escape::printable;
use crate::terminal::Style;

/// Every listing starts so. That tells it from a file that must not be replaced.
pub const SIGNATURE: &str = "Annotated by coresample: ";
/// File systems allow 255 bytes. The rest is room for a number.
const LONGEST_NAME: usize = 240;
/// A path may have 4,096 bytes. The rest is room for the output folder.
const LONGEST_PATH: usize = 3000;

pub struct Listing {
    pub path: PathBuf,
    pub text: Vec<u8>,
}

/// With [`Options::asm`], each module's instructions are listed under its path, with `.asm` added.
pub fn listings(all: &Profile, options: &Options) -> io::Result<Vec<Listing>> {
    let profile = &*all.of_metric(all.metric);
    let annotator = Annotator::new(profile, all, options);
    let style = Style::default();
    let begin = |path: &str| format!("{SIGNATURE}{}\n", printable(path)).into_bytes();
    let mut texts = Vec::new();
    for file in annotator.files() {
        let path = &profile.files[file.id].path;
        let mut text = begin(path);
        annotator.write_source(&file, &style, &mut text)?;
        texts.push((names(path), text));
    }
    let mut modules = BTreeMap::new();
    for hot in if options.asm { annotator.machine_code() } else { Vec::new() } {
        let path = &profile.modules[hot.code.module].path;
        let text = modules.entry(path).or_insert_with(|| begin(path));
        writeln!(text)?;
        annotator.write_instructions(&hot, &style, text)?;
    }
    texts.extend(modules.into_iter().map(|(path, text)| (names(&format!("{path}.asm")), text)));

    // Two versions of a file have one path, and a file may have the name of another's folder.
    let folders = texts.iter().flat_map(|(names, _)| (1..names.len()).map(|len| names[..len].iter().collect()));
    let mut taken: FxHashSet<PathBuf> = folders.collect();
    let listings = texts.into_iter().map(|(names, text)| {
        let wanted: PathBuf = names.iter().collect();
        let (mut path, mut number) = (wanted.clone(), 1);
        while !taken.insert(path.clone()) {
            number += 1;
            path = format!("{}~{number}", wanted.display()).into();
        }
        Listing { path, text }
    });
    Ok(listings.collect())
}

/// At least one name, and none that is empty, `.` or `..`.
fn names(path: &str) -> Vec<String> {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => _ = names.pop(),
            _ => {
                let name = printable(name);
                let fitting = name.char_indices().take_while(|&(index, _)| index < LONGEST_NAME);
                names.push(fitting.map(|(_, character)| character).collect::<String>());
            }
        }
    }
    let mut length = 0;
    let too_deep = names.iter().rposition(|name| {
        length += name.len() + 1;
        length > LONGEST_PATH
    });
    names.drain(..too_deep.map_or(0, |index| index + 1));
    if names.is_empty() { vec!["unnamed".into()] } else { names }
}
