//! Code objects against texts: they fit the one that Python compiled them from, and hardly any other.

use std::process::Command;

use coresample_runtimes::fuzzed::{Fit, Outline, QualifiedNames, Shape, spans};
use walk::cpython::Version;

/// Prints the version, and then each file with the first line, name and line table of each code object in it.
const LIST_CODE: &str = r#"
import os, pathlib, sys
def show(code):
    table = code.co_linetable if sys.version_info >= (3, 10) else code.co_lnotab
    print(code.co_firstlineno, code.co_name, table.hex(), sep="\t")
    for inner in code.co_consts:
        if isinstance(inner, type(code)):
            show(inner)
print("%d%02d" % sys.version_info[:2])
for path in sorted(pathlib.Path(os.__file__).parent.glob("*.py")):
    print(path)
    show(compile(path.read_bytes(), str(path), "exec"))
"#;

/// `PYTHON` names the interpreter to try.
#[test]
fn the_standard_library_fits_its_own_text_and_not_one_that_has_moved() {
    let python = std::env::var_os("PYTHON").unwrap_or("python3".into());
    let listing = Command::new(python).args(["-c", LIST_CODE]).output().expect("needs Python").stdout;
    let mut rows = std::str::from_utf8(&listing).unwrap().lines();
    let version = Version(rows.next().unwrap().parse().unwrap());
    let (mut texts, mut path) = (Vec::new(), "");
    let (mut all, mut inexact, mut moved) = (0, 0, 0);
    for row in rows {
        let [line, name, table] = row.split('\t').collect::<Vec<_>>()[..] else {
            let text = std::fs::read(row).unwrap();
            let both = [text.clone(), [&b"import os\n"[..], &text].concat()];
            (texts, path) = (both.map(|text| (Outline::of(&text), QualifiedNames::scan(&text))).into(), row);
            continue;
        };
        let byte = |at| u8::from_str_radix(&table[at..at + 2], 16).unwrap();
        let (table, first_line): (Vec<_>, _) = ((0..table.len()).step_by(2).map(byte).collect(), line.parse().unwrap());
        let shape = Shape { name, first_line, spans: &spans(version, &table, first_line) };
        let [own, other] = [&texts[0], &texts[1]].map(|(outline, names)| shape.fit(outline, || names));
        assert_ne!(own, Fit::None, "{path}:{line} {name}");
        all += 1;
        inexact += usize::from(own != Fit::Exact);
        moved += usize::from(other != Fit::None);
    }
    println!("{version}: of {all}, {inexact} fit their text only loosely, and {moved} fit it one line further down");
    assert!(all > 5000 && inexact * 100 < all && moved * 20 < all);
}
