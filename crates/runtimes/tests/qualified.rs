//! Qualified names from source text, against those that Python itself gives.

use std::process::Command;

use coresample_runtimes::fuzzed::QualifiedNames;

/// Prints each file of the standard library, then the line, name and qualified name of each code object in it.
const LIST_CODE: &str = r#"
import os, pathlib, sys
def show(code):
    for inner in code.co_consts:
        if isinstance(inner, type(code)):
            # From 3.12 on, what is inside a comprehension is named as if it were outside.
            if sys.version_info < (3, 12) or "<" not in inner.co_name:
                print(inner.co_firstlineno, inner.co_name, inner.co_qualname, sep="\t")
            show(inner)
for path in sorted(pathlib.Path(os.__file__).parent.rglob("*.py")):
    if not {"test", "tests", "site-packages", "dist-packages"} & set(path.parts):
        print(path)
        show(compile(path.read_bytes(), str(path), "exec"))
"#;

#[test]
fn the_standard_library_gets_the_names_that_python_gives() {
    let list = |python| Command::new(python).args(["-c", LIST_CODE]).output().ok().filter(|done| done.status.success());
    let listing =
        ["python3.11", "/usr/bin/python3", "python3"].into_iter().find_map(list).expect("needs Python 3.11 or later");
    let (mut names, mut path) = (QualifiedNames::scan(b""), "");
    let (mut named, mut unnamed) = (0, 0);
    for row in std::str::from_utf8(&listing.stdout).unwrap().lines() {
        let [line, name, expected] = row.split('\t').collect::<Vec<_>>()[..] else {
            (names, path) = (QualifiedNames::scan(&std::fs::read(row).unwrap()), row);
            continue;
        };
        match names.get(line.parse().unwrap(), name) {
            Some(found) => {
                assert_eq!(found, expected, "{path}:{line}");
                named += 1;
            }
            None => {
                assert!(name.starts_with('<'), "{path}:{line} {name}");
                unnamed += 1;
            }
        }
    }
    println!("{named} named, {unnamed} not");
    assert!(named > 10_000 && unnamed * 500 < named);
}

#[test]
fn strings_brackets_and_old_syntax_do_not_mislead() {
    let source = b"class A:\r
\t'''\r
def hidden(): \\''' '''\r
\t@decorate(key=lambda x: x,\r
other=')')\r
\tdef f(self):\r
\t\tprint `1`, 'caf\xe9 #' # (\r
# def comment():\r
\t\tglobal moved\r
\t\tdef moved(): return \\\r
  {k: 1 for k in (j for j in self)}\r
\t\tdef g(): pass\r
";
    let cases = [
        (3, "hidden", None),
        (4, "<lambda>", Some("A.<lambda>")),
        (4, "f", Some("A.f")),
        (10, "moved", Some("moved")),
        (11, "<dictcomp>", Some("moved.<locals>.<dictcomp>")),
        (11, "<genexpr>", Some("moved.<locals>.<genexpr>")),
        (12, "g", Some("A.f.<locals>.g")),
        (12, "renamed", None),
    ];
    for (line, name, expected) in cases {
        assert_eq!(QualifiedNames::scan(source).get(line, name).as_deref(), expected);
    }
    for length in 0..source.len() {
        QualifiedNames::scan(&source[..length]).get(4, "f");
        QualifiedNames::scan(&source[length..]).get(4, "f");
    }
}

#[test]
fn two_candidates_on_one_line_give_no_name() {
    assert_eq!(QualifiedNames::scan(b"f = lambda: lambda: 1").get(1, "<lambda>"), None);
}
