use proptest::prelude::*;

use super::*;

fn addresses(name: &str, start: u64) -> String {
    let (body, stubs, end) = (start + 0x10, start + 0x80, start + 0x100);
    format!(
        "[1] {{jit-backend-addr\n{name} has address\n gc table: {start:#x}\n resops: {body:#x}\n \
         failures: {stubs:#x}\n end: {end:#x}\n[2] jit-backend-addr}}\n"
    )
}

fn operations(name: &str, lines: &[&str]) -> String {
    format!("[3] {{jit-log-opt-loop\n# {name} with ops\n{}\n[4] jit-log-opt-loop}}\n", lines.join("\n"))
}

fn outer_loop() -> String {
    let lines = [
        "debug_merge_point(0, 0, 'outer;/a;b:c.py:1-2~#8 CALL_FUNCTION')",
        "+16: i1 = int_add(i0, 1)",
        "debug_merge_point(1, 1, 'inner;/a;b:c.py:7-8~#0 LOAD_FAST')",
        "+32: guard_true(i1, descr=<Guard0xab>) [p0]",
        "+48: leave_portal_frame(14)",
        "+48: i2 = int_add(i1, 1)",
    ];
    operations("Loop 1 (outer)", &lines)
}

/// Feeds the text in small pieces, as a full buffer would cut it.
fn parse(sections: &[String]) -> Traces {
    let (mut parser, mut traces) = (Parser::default(), Traces::default());
    sections.concat().as_bytes().chunks(7).for_each(|piece| parser.add_text(piece, &mut traces));
    traces
}

fn stack(traces: &Traces, address: u64) -> String {
    let stack = traces.find(address).and_then(|trace| trace.stack_at(address)).cloned().unwrap_or_default();
    let words = stack.iter().map(|location| match &**location {
        Location::Python { routine, line } => format!("{}:{line}", routine.name.escape_ascii()),
        Location::Builtin(name) => name.escape_ascii().to_string(),
        Location::Callee(_) => "->".into(),
        Location::Unknown => "?".into(),
    });
    words.collect::<Vec<_>>().join(" ")
}

#[test]
fn operations_have_their_inlined_stack() {
    let traces = parse(&[addresses("Loop 1 (outer)", 0x1000), outer_loop()]);
    let stacks = [0x1000, 0x101f, 0x1020, 0x1030, 0x1100].map(|address| stack(&traces, address));
    assert_eq!(stacks, ["outer:2", "outer:2", "outer:2 inner:8", "outer:2", ""]);
    let location = &traces.guards[&0xab][0];
    assert_eq!(&*location.routine().unwrap().file, b"/a;b:c.py");
}

#[test]
fn sections_pair_by_name_across_a_compile_hook() {
    let hook = operations("Loop 2 (re)", &["debug_merge_point(0, 0, 're StrMatchContext at 5')", "+16: jump()"]);
    let traces = parse(&[addresses("Loop 1 (outer)", 0x1000), addresses("Loop 2 (re)", 0x2000), hook, outer_loop()]);
    assert_eq!([stack(&traces, 0x1010), stack(&traces, 0x2010)], ["outer:2", "re"]);
}

#[test]
fn a_bridge_starts_in_its_guards_callers_unless_it_resumes_elsewhere() {
    for (first, expected) in [("inner;/a;b:c.py:7-9", "outer:2 inner:9"), ("earlier;/x.py:4-5", "outer:3 earlier:5")] {
        let (name, first) = ("bridge out of Guard 0xab", format!("debug_merge_point(1, 1, '{first}~#4 LOAD_FAST')"));
        let back = "debug_merge_point(0, 0, 'outer;/a;b:c.py:1-3~#10 STORE_FAST')";
        let bridge = operations(name, &[&first, "+16: i1 = int_add(i0, 1)", back, "+32: jump()"]);
        let traces = parse(&[addresses("Loop 1 (outer)", 0x1000), outer_loop(), addresses(name, 0x2000), bridge]);
        assert_eq!(stack(&traces, 0x2010), expected);
    }
}

#[test]
fn a_frame_that_is_handed_to_another_trace_is_left_to_it() {
    let lines = [
        "debug_merge_point(0, 0, 'outer;/a.py:1-2~#8 CALL_FUNCTION')",
        "debug_merge_point(1, 1, 'middle;/a.py:4-5~#0 CALL_FUNCTION')",
        "+16: p1 = call_assembler_r(p0, descr=<Loop0>)",
        "debug_merge_point(2, 2, 'looping;/a.py:7-8~#6 FOR_ITER')",
        "+32: p2 = call_assembler_r(p0, descr=<Loop0>)",
        "+48: leave_portal_frame(14)",
        "+48: i2 = int_add(i1, 1)",
    ];
    let traces = parse(&[addresses("Loop 1 (outer)", 0x1000), operations("Loop 1 (outer)", &lines)]);
    let stacks = [0x1010, 0x1020, 0x1030].map(|address| stack(&traces, address));
    assert_eq!(stacks, ["outer:2 middle:5", "outer:2 middle:5 ->", "outer:2 middle:5"]);
}

#[test]
fn new_code_replaces_all_of_the_code_that_it_overlaps() {
    let traces = parse(&[addresses("Loop 1 (outer)", 0x1000), outer_loop(), addresses("Loop -1 ()", 0x10f0)]);
    assert!(traces.find(0x1010).is_none());
    assert!(traces.find(0x10f0).unwrap().is_trampoline);
}

#[test]
fn a_stub_belongs_to_the_line_that_jumps_there() {
    let mut code = [0x90; 0x100];
    code[0x10..0x16].copy_from_slice(&[0x0f, 0x84, 0x80 - 0x16, 0, 0, 0]);
    code[0x20..0x26].copy_from_slice(&[0x0f, 0x84, 0xc0 - 0x26, 0, 0, 0]);
    let (mut parser, mut traces, text) = (Parser::default(), Traces::default(), addresses("Loop 1 (outer)", 0x1000));
    let (before, after) = text.split_at(text.find("[2]").unwrap());
    parser.add_text(before.as_bytes(), &mut traces);
    parser.add_code(&code);
    parser.add_text([after, &outer_loop()].concat().as_bytes(), &mut traces);
    assert_eq!([stack(&traces, 0x10bf), stack(&traces, 0x10c5)], ["outer:2", "outer:2 inner:8"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn damaged_text_is_survived(changes in prop::collection::vec((0..600usize, b' '..b'~'), 1..6)) {
        let mut text = [addresses("Loop 1 (outer)", 0x1000), outer_loop()].concat().into_bytes();
        let len = text.len();
        changes.into_iter().for_each(|(at, byte)| text[at % len] = byte);
        let traces = parse(&[String::from_utf8(text).unwrap()]);
        (0x1000..0x1100).step_by(16).for_each(|address| _ = stack(&traces, address));
    }
}
