//! Call frame information that is only in `.debug_frame`.

use std::sync::Arc;

use coresample_binary::{Binary, OwnFiles};

use crate::workshop::{Workshop, read, symbol};

const WITHOUT_EH_FRAME: &str = "gcc -O2 -g -fPIC -ffunction-sections -fno-asynchronous-unwind-tables";

fn open(workshop: &Workshop, name: &str) -> Binary {
    let path = workshop.path(name);
    Binary::new(&path, read(&path).unwrap(), Arc::new(OwnFiles))
}

#[test]
fn debug_frame_gives_the_rules_that_eh_frame_would_wherever_it_is_kept() {
    let workshop = Workshop::after(&format!(
        "gcc -O2 -g -fPIC -ffunction-sections -shared kernel.c -o usual.so; {WITHOUT_EH_FRAME} -shared kernel.c -o k.so
        objcopy --compress-debug-sections k.so compressed.so; strip -g --keep-section=.debug_frame k.so -o alone.so
        objcopy --only-keep-debug compressed.so k.dbg; objcopy --strip-all --add-gnu-debuglink=k.dbg k.so linked.so
        strip -g k.so -o lacking.so"
    ));
    let rules = |binary: &Binary, name| {
        let extent = symbol(&binary.symbols, name).extent;
        extent.map(|address| binary.table_rule(address)).collect::<Vec<_>>()
    };
    let expected = rules(&open(&workshop, "usual.so"), "relax");
    assert!(expected.iter().all(Option::is_some) && expected.iter().any(|rule| *rule != expected[0]));
    for name in ["k.so", "compressed.so", "alone.so", "linked.so"] {
        assert_eq!(rules(&open(&workshop, name), "relax"), expected, "{name}");
    }
    assert!(rules(&open(&workshop, "lacking.so"), "relax").iter().all(Option::is_none));
}

#[test]
fn the_entry_of_a_discarded_function_covers_no_other_code() {
    let workshop = Workshop::after(&format!(
        r#"echo 'void unused(void) {{ asm(".fill 100000, 1, 0"); }} int main(void) {{}}' > main.c
        {WITHOUT_EH_FRAME} -pie -Wl,--gc-sections main.c -o main"#
    ));
    let binary = open(&workshop, "main");
    assert!(binary.table_rule(symbol(&binary.symbols, "main").extent.start).is_some());
    assert_eq!(binary.table_rule(symbol(&binary.symbols, "_init").extent.start), None);
}
