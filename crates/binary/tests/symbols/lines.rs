use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::workshop::{Workshop, assert_has_stack, lacks, short_name, symbol};

#[test]
fn inlined_calls_have_their_lines_in_every_form_of_dwarf() {
    let forms = ["-gdwarf-2", "-gdwarf-3", "-gdwarf-4", "-gdwarf-5", "-g -gdwarf64", "-g -flto", "-g -gz=zlib"];
    let split = ["-gdwarf-4 -gsplit-dwarf", "-gdwarf-5 -gsplit-dwarf"];
    for flags in forms.into_iter().chain(split).chain(["-g -ffunction-sections -Wl,--gc-sections"]) {
        println!("{flags}");
        let workshop = Workshop::after(&format!("gcc -O2 {flags} -shared -fPIC kernel.c -o k.so"));
        workshop.assert_kernel_has_lines(&workshop.open("k.so"));
    }
}

#[test]
fn sections_may_be_compressed_and_the_address_index_missing() {
    let workshop = Workshop::after("gcc -O2 -g -shared -fPIC kernel.c -o k.so");
    let compressions = ["zlib-gabi", "zlib-gnu", "zstd"].map(|kind| format!("--compress-debug-sections={kind}"));
    for option in compressions.iter().map(String::as_str).chain(["--remove-section=.debug_aranges"]) {
        println!("{option}");
        workshop.run(&format!("objcopy {option} k.so changed.so"));
        workshop.assert_kernel_has_lines(&workshop.open("changed.so"));
    }
}

#[test]
fn a_static_inlined_function_is_qualified_by_its_namespace() {
    if lacks(&["g++"]) {
        return;
    }
    for flags in ["", "-flto"] {
        let workshop = Workshop::after(&format!("g++ -O2 -g {flags} -shared -fPIC physics.cpp -o p.so"));
        let expected = [
            ("physics::integrate<20011>", workshop.line("physics.cpp", "call_damp")),
            ("physics::damp", workshop.line("physics.cpp", "damp")),
        ];
        let frames = assert_has_stack(&workshop.open("p.so"), &expected);
        assert_eq!(
            frames[0].name.as_ref().unwrap().full.as_deref(),
            Some("double physics::integrate<20011>(double, double)")
        );
        assert_eq!(frames[0].first_line, workshop.line("physics.cpp", "def_integrate").1);
        assert_eq!(frames[1].first_line, workshop.line("physics.cpp", "def_damp").1);
    }
}

#[test]
fn a_cold_part_is_the_same_function() {
    let workshop = Workshop::after("gcc -O2 -g -shared -fPIC kernel.c -o k.so");
    let symbols = workshop.open("k.so");
    let frames = symbols.frames_at(symbol(&symbols, "__libk_relax.cold").extent.end - 1);
    assert_eq!(short_name(&frames[0]), "relax");
    assert_eq!((frames[0].file.clone(), frames[0].line), workshop.line("kernel.c", "unlikely"));
}

#[test]
fn paths_are_absolute_and_keep_their_bytes() {
    let workshop = Workshop::after(
        r"folder=$(printf 'caf\351'); mkdir -p $folder/build; cp kernel.* $folder; cd $folder/build
          gcc -O2 -g -shared -fPIC ../kernel.c -o ../../k.so; cd ..; rmdir build",
    );
    let symbols = workshop.open("k.so");
    let frames = symbols.frames_at(symbol(&symbols, "length").extent.start);
    assert_eq!(frames[0].file, Some(workshop.path(OsStr::from_bytes(b"caf\xe9/kernel.c"))));
}

#[test]
fn line_rows_agree_with_the_innermost_frame_at_every_address() {
    let workshop = Workshop::after("gcc -O2 -g -shared -fPIC kernel.c -o k.so");
    let symbols = workshop.open("k.so");
    let all = symbol(&symbols, "_init").extent.start..symbol(&symbols, "_fini").extent.end;
    let rows = symbols.line_rows(all.clone());
    assert!(rows.len() > 10);
    for address in all {
        let (_, file, line) = rows.iter().rfind(|row| row.0 <= address).unwrap();
        let frame = symbols.frames_at(address).pop().unwrap_or_default();
        assert_eq!((file, *line), (&frame.file, frame.line), "at {address:x}");
    }
    assert_eq!(symbols.line_rows(symbol(&symbols, "_fini").extent), []);
}

#[test]
fn rust_has_inlined_frames_and_no_hashes() {
    for flags in ["", "-C symbol-mangling-version=v0"] {
        let workshop =
            Workshop::after(&format!("rustc --edition 2024 -O -g {flags} --crate-type cdylib shapes.rs -o s.so"));
        let symbols = workshop.open("s.so");
        let [area, squared] = if flags.is_empty() {
            ["shapes::Circle::area", "shapes::Circle::squared"]
        } else {
            ["<shapes::Circle>::area", "<shapes::Circle>::squared"]
        };
        let expected =
            [(area, workshop.line("shapes.rs", "call_squared")), (squared, workshop.line("shapes.rs", "squared"))];
        assert_has_stack(&symbols, &expected);
    }
}
