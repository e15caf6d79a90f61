//! Our DWARF reader gives the same inlined calls, files and lines as the `addr2line` crate.

use std::path::Path;
use std::sync::Arc;

use coresample_binary::OwnFiles;
use coresample_binary::symbols::Symbols;

use crate::reference::Reference;
use crate::workshop::{Workshop, lacks, read};

/// At every `step`th address of every function.
#[track_caller]
fn assert_agreement(path: &Path, step: usize) {
    let bytes = read(path).unwrap();
    let (symbols, reference) = (Symbols::new(bytes, path, Arc::new(OwnFiles)), Reference::new(bytes, path));
    let addresses: Vec<u64> = symbols.symbols().flat_map(|symbol| symbol.extent).step_by(step).collect();
    for &address in &addresses {
        assert_eq!(reference.disagreement(&symbols, address), None, "at {address:#x} of {}", path.display());
    }
    assert!(addresses.iter().any(|&address| reference.frames_at(address).len() > 1), "nothing was inlined");
}

#[test]
fn what_gcc_writes_reads_alike() {
    if lacks(&["g++"]) {
        return;
    }
    for flags in ["-gdwarf-4", "-gdwarf-5", "-g -flto", "-gdwarf-4 -gsplit-dwarf", "-gdwarf-5 -gsplit-dwarf"] {
        let workshop = Workshop::after(&format!(
            "gcc -O2 {flags} -fPIC -c kernel.c; g++ -O2 {flags} -fPIC -c physics.cpp
            g++ -O2 {flags} -shared kernel.o physics.o -o both.so"
        ));
        assert_agreement(&workshop.path("both.so"), 1);
    }
}

#[test]
fn what_dwz_has_shared_reads_alike() {
    if lacks(&["g++", "dwz"]) {
        return;
    }
    let workshop =
        Workshop::after("g++ -O2 -g -shared -fPIC physics.cpp -o p.so; cp p.so q.so; dwz -m shared p.so q.so");
    assert_agreement(&workshop.path("p.so"), 1);
}

#[test]
fn fortran_reads_alike() {
    if lacks(&["gfortran"]) {
        return;
    }
    let workshop = Workshop::after("gfortran -O2 -g -fopenmp -shared -fPIC solver.f90 kernel.c -o s.so");
    assert_agreement(&workshop.path("s.so"), 1);
}

/// That is a real library, from LLVM, with deep inlining.
#[test]
fn the_standard_library_of_rust_reads_alike() {
    let workshop = Workshop::after(
        r#"echo 'fn main() { println!("{:?}", std::env::args()) }' > main.rs; rustc -O -g main.rs -o main"#,
    );
    assert_agreement(&workshop.path("main"), 13);
}
