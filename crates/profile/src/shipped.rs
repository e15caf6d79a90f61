//! The files of functions that were pickled over to a worker.
//!
//! cloudpickle, which Dask, joblib and Ray use, keeps a function's name and lines but replaces the name of its file.
//! The file is the one that defines a function of that name at that line.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::*;

const PLACEHOLDER: &str = "<dynamic-code>";
/// Decorators, or the start of a comprehension, take no more lines than this.
const OPENING_LINES: usize = 16;

/// Gives each such function its file, where only one fits. Failing the profile's own, the last of `more` that fits is
/// taken: they are a notebook's cells, in the order in which they were run.
pub fn place_shipped(mut profile: Profile, more: &[SourceFile]) -> Profile {
    let is_shipped = |function: &Function| function.file.is_some_and(|file| profile.files[file].path == PLACEHOLDER);
    let mut shipped: Vec<_> = profile.functions.iter().filter(|(_, it)| is_shipped(it)).map(|(id, _)| id).collect();
    if shipped.is_empty() {
        return profile;
    }
    // A function with a name is easier to find, and shows where its lambdas and comprehensions are.
    shipped.sort_by_key(|&id| profile.functions[id].name.ends_with('>'));
    let (mut homes, mut moved) = (FxHashSet::default(), FxHashMap::default());
    for id in shipped {
        let Some(file) = find(&mut profile, id, &homes, more) else { continue };
        homes.insert(file);
        // The process that sent it may have run it too.
        let placed = Function { file: Some(file), ..profile.functions[id].clone() };
        let twin = profile.functions.iter().find(|(_, function)| **function == placed).map(|(twin, _)| twin);
        if twin.is_none() {
            profile.functions[id] = placed;
        }
        moved.insert(id, (twin.unwrap_or(id), file));
    }
    profile.frames = profile.frames.map(|frame| match moved.get(&frame.function) {
        Some(&(function, file)) => Frame { function, file: Some(file), ..*frame },
        None => *frame,
    });
    profile
}

fn find(profile: &mut Profile, id: FunctionId, homes: &FxHashSet<FileId>, more: &[SourceFile]) -> Option<FileId> {
    let function = &profile.functions[id];
    let is_anonymous = function.name.ends_with('>');
    let fitting = profile.files.iter().filter(|(_, file)| defines(file, function));
    // Some library or other has a lambda at any line.
    let ranked =
        fitting.map(|(id, file)| ((!(is_anonymous && homes.contains(&id)), origin::is_installed(&file.path)), id));
    let mut ranked: Vec<_> = ranked.filter(|&(rank, _)| !is_anonymous || rank != (true, true)).collect();
    ranked.sort_unstable();
    match ranked[..] {
        [(best, _), (next, _), ..] if best == next => None,
        [(_, file), ..] => Some(file),
        [] => more.iter().rfind(|file| defines(file, function)).map(|file| profile.files.push(file.clone())),
    }
}

fn defines(file: &SourceFile, function: &Function) -> bool {
    let (Source::Bytes(bytes), Some(skipped)) = (&file.source, function.line.checked_sub(1)) else { return false };
    let lines = || bytes.split(|&byte| byte == b'\n').map(String::from_utf8_lossy);
    let opening: Vec<_> = lines().skip(skipped as usize).take(OPENING_LINES).collect();
    let Some(first) = opening.first() else { return false };
    let mut names = function.name.rsplit('.').filter(|&name| name != "<locals>");
    let is_there = match names.next().unwrap_or_default() {
        "<lambda>" => first.contains("lambda"),
        "<genexpr>" | "<listcomp>" | "<setcomp>" | "<dictcomp>" => {
            first.contains(['(', '[', '{']) && opening.iter().any(|line| line.contains("for "))
        }
        name if first.trim_start().starts_with('@') => opening.iter().find_map(|line| defined(line)) == Some(name),
        name => defined(first) == Some(name),
    };
    let is_above = |name| lines().take(skipped as usize + 1).any(|line| defined(&line) == Some(name));
    is_there && names.filter(|name| !name.starts_with('<')).all(is_above)
}

/// The name of the function or class whose definition starts in this line.
fn defined(line: &str) -> Option<&str> {
    let mut words = line.split(|it: char| it.is_whitespace() || "(:[".contains(it)).filter(|word| !word.is_empty());
    words.find(|&word| word != "async").filter(|word| ["def", "class"].contains(word)).and_then(|_| words.next())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(path: &str, text: &str) -> SourceFile {
        SourceFile { path: path.into(), source: Source::Bytes(text.into()) }
    }

    fn home(name: &str, line: u32, files: &[SourceFile], more: &[SourceFile]) -> String {
        let mut profile = Profile::default();
        let placeholder =
            profile.files.push(SourceFile { path: PLACEHOLDER.into(), source: Source::Unavailable("".into()) });
        files.iter().for_each(|file| _ = profile.files.push(file.clone()));
        let id =
            profile.functions.push(Function { file: Some(placeholder), line, ..Function::new(name, Layer::Python) });
        let profile = place_shipped(profile, more);
        profile.files[profile.functions[id].file.unwrap()].path.clone()
    }

    #[test]
    fn a_function_gets_the_one_file_that_defines_it_at_its_line() {
        let files = [
            file(
                "/a.py",
                "def slow(n):\n  return sum(i for i in n)\n@cached\nasync def other(): pass\ndef twice(): pass",
            ),
            file("/b.py", "def slower(n):\n  return sum(i for i in n)\n\n\ndef twice(): pass"),
            file("/site-packages/c.py", "f = lambda: 0"),
        ];
        assert_eq!(home("slow", 1, &files, &[]), "/a.py");
        assert_eq!(home("slower.<locals>.<genexpr>", 2, &files, &[]), "/b.py");
        assert_eq!(home("other", 3, &files, &[]), "/a.py");
        for (name, line) in [("slow", 2), ("twice", 5), ("<lambda>", 1), ("slow", 99), ("slow", 0)] {
            assert_eq!(home(name, line, &files, &[]), PLACEHOLDER);
        }
        let cells = [file("first", "def fit(): 1"), file("second", "def fit(): 2")];
        assert_eq!(home("fit", 1, &files, &cells), "second");
    }
}
