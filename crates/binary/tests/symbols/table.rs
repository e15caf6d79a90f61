use std::path::Path;
use std::sync::Arc;

use coresample_binary::OwnFiles;
use coresample_binary::symbols::Symbols;

use crate::workshop::{Workshop, assert_has_names, read, symbol};

#[test]
fn stripped_code_never_gets_the_name_of_a_neighbour() {
    let workshop =
        Workshop::after("gcc -O2 -shared -fPIC kernel.c -o k.so; strip k.so -o stripped.so; strip -x k.so -o x.so");
    assert!(!workshop.open("x.so").has_symbol_table());
    let (full, stripped) = (workshop.open("k.so"), workshop.open("stripped.so"));
    assert!(full.has_symbol_table() && !stripped.has_symbol_table() && !full.has_lines());
    assert!(full.symbols().is_sorted_by_key(|symbol| symbol.extent.start));
    for function in full.symbols() {
        let is_kept = function.global || function.raw_name.ends_with("@plt");
        for address in function.extent.clone() {
            assert_eq!(stripped.symbol_at(address), is_kept.then(|| function.clone()));
        }
    }
}

#[test]
fn the_best_known_alias_is_chosen() {
    let workshop = Workshop::after(
        r#"echo 'V1 {}; V2 {};' > versions
        cat > versioned.c <<END
        __attribute__((symver("release@@V2"), symver("old@V1"))) void __lib_release(void) {}
        static void __GI_release(void) __attribute__((used, alias("__lib_release")));
END
        gcc -shared -fPIC versioned.c -Wl,--version-script=versions -o v.so; strip v.so -o stripped.so"#,
    );
    for library in ["v.so", "stripped.so"] {
        assert_has_names(&workshop.open(library), &["release"]);
    }
}

#[test]
fn a_symbol_without_a_size_ends_at_the_next_function() {
    let workshop = Workshop::after("gcc -shared -nostdlib blas.s -o b.so");
    let symbols = workshop.open("b.so");
    let start = symbol(&symbols, "with_table").extent.start;
    let names: Vec<_> =
        (0..9).map(|offset| symbols.symbol_at(start + offset).map_or("", |found| found.raw_name)).collect();
    assert_eq!(names, ["with_table", "with_table", "with_table", "without_table", "without_table", "", "", "last", ""]);
}

#[test]
fn stubs_are_named_after_their_target() {
    for flags in ["", "-fcf-protection -Wl,-z,ibtplt", "-Wl,-z,now", "-fuse-ld=gold"] {
        let workshop = Workshop::after(&format!(
            "gcc -O2 {flags} -s -shared -fPIC kernel.c -o k.so; objdump -d k.so | grep '@plt>:' > stubs"
        ));
        let symbols = workshop.open("k.so");
        let listed = std::fs::read_to_string(workshop.path("stubs")).unwrap();
        assert!(listed.contains("<strlen@plt>") && listed.contains("<malloc@plt>"));
        for (address, name) in listed.lines().filter(|row| !row.contains("-0x")).filter_map(|row| row.split_once(" <"))
        {
            let found = symbols.symbol_at(u64::from_str_radix(address, 16).unwrap() + 5).unwrap();
            assert_eq!(found.raw_name, name.trim_end_matches(">:"), "{flags}");
        }
    }
}

/// Copies a library out of a process that has loaded it, laid out as in its file.
const COPY_FROM_MEMORY: &str = r#"
cat > copy.c <<END
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <unistd.h>
int main(void) {
    Dl_info library;
    dladdr(dlsym(dlopen("./k.so", RTLD_NOW), "relax"), &library);
    Elf64_Ehdr *header = library.dli_fbase;
    Elf64_Phdr *segment = library.dli_fbase + header->e_phoff;
    for (int left = header->e_phnum; left--; segment++)
        if (segment->p_type == PT_LOAD)
            pwrite(1, library.dli_fbase + segment->p_vaddr, segment->p_filesz, segment->p_offset);
}
END
gcc copy.c -o copy -ldl; ./copy > image"#;

#[test]
fn an_image_from_memory_has_its_exported_names() {
    for style in ["gnu", "sysv"] {
        let workshop = Workshop::after(&format!("gcc -O2 -Wl,--hash-style={style} -shared -fPIC kernel.c -o k.so"));
        workshop.run(COPY_FROM_MEMORY);
        let image = Symbols::new(read(&workshop.path("image")).unwrap(), Path::new("/deleted.so"), Arc::new(OwnFiles));
        let exported: Vec<_> = workshop.open("k.so").symbols().filter(|symbol| symbol.global).collect();
        assert_eq!(exported.len(), 5);
        assert_eq!(image.symbols().collect::<Vec<_>>(), exported);
    }
}
