use crate::workshop::{Workshop, assert_has_names, assert_has_stack, lacks};

const SPLIT: &str = "gcc -O2 -g $id -shared -fPIC kernel.c -o full.so
    objcopy --only-keep-debug full.so k.dbg; strip full.so -o k.so";

#[test]
fn a_debug_file_is_found_by_its_build_id() {
    let workshop = Workshop::after(&format!("id=-Wl,--build-id=0xabcdef12; {SPLIT}; mkdir -p debug/.build-id/ab"));
    assert!(!workshop.open("k.so").has_lines());
    workshop.run("mv k.dbg debug/.build-id/ab/cdef12.debug");
    let symbols = workshop.open("k.so");
    workshop.assert_kernel_has_lines(&symbols);
    assert!(symbols.has_symbol_table());

    workshop.run("gcc -O2 -g -Wl,--build-id -shared -fPIC kernel.c -o debug/.build-id/ab/cdef12.debug");
    assert!(!workshop.open("k.so").has_lines());
}

#[test]
fn a_debug_link_is_followed_if_the_checksum_fits() {
    let workshop = Workshop::after(&format!("id=-Wl,--build-id=none; {SPLIT}; objcopy --add-gnu-debuglink=k.dbg k.so"));
    let mut place = "k.dbg";
    for next in [".debug/k.dbg", "debug/k.dbg", "debug$(pwd -P)/k.dbg", "./k.dbg"] {
        workshop.run(&format!("mkdir -p $(dirname {next}); mv {place} {next}"));
        workshop.assert_kernel_has_lines(&workshop.open("k.so"));
        place = next;
    }
    workshop.run("echo >> k.dbg");
    assert!(!workshop.open("k.so").has_lines());
    workshop.run("rm k.dbg; mkfifo k.dbg");
    assert!(!workshop.open("k.so").has_lines());
}

#[test]
fn what_dwz_has_moved_to_a_shared_file_is_found() {
    if lacks(&["g++", "dwz"]) {
        return;
    }
    let workshop = Workshop::after("g++ -O2 -g -shared -fPIC physics.cpp -o p.so; mkdir debug");
    let expected = [
        ("physics::integrate<20011>", workshop.line("physics.cpp", "call_damp")),
        ("physics::damp", workshop.line("physics.cpp", "damp")),
    ];
    for options in ["-m shared.dwz -r", "-m debug/moved.dwz -M /usr/lib/debug/moved.dwz", "-5 -m five.dwz"] {
        println!("{options}");
        workshop.run(&format!("cp p.so a.so; cp p.so b.so; dwz {options} a.so b.so"));
        let frames = assert_has_stack(&workshop.open("a.so"), &expected);
        assert_eq!((frames[1].defined_in.clone(), frames[1].first_line), workshop.line("physics.cpp", "def_damp"));
    }
    workshop.run("rm five.dwz");
    assert_has_names(&workshop.open("a.so"), &["physics::integrate<20011>"]);
}

#[test]
fn compressed_symbols_in_the_file_itself_are_read() {
    if lacks(&["xz"]) {
        return;
    }
    let workshop = Workshop::after(&format!(
        "{SPLIT}; strip -g k.dbg; xz k.dbg; objcopy --add-section .gnu_debugdata=k.dbg.xz k.so mini.so"
    ));
    assert!(!workshop.open("k.so").has_symbol_table());
    assert_has_names(&workshop.open("mini.so"), &["relax", "scaled"]);

    workshop.run("unxz k.dbg.xz; truncate -s 129M k.dbg; xz -0 k.dbg");
    workshop.run("objcopy --add-section .gnu_debugdata=k.dbg.xz k.so absurd.so");
    assert!(workshop.open("mini.so").has_symbol_table() && !workshop.open("absurd.so").has_symbol_table());
}
