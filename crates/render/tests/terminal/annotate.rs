use std::path::Component;

use coresample_render::annotate::{self, Excerpts, Options, mirror};
use coresample_render::terminal::Style;
use profile::*;

use crate::sketch::*;

fn excerpts() -> Options {
    Options { excerpts: Some(Excerpts { least_share: 0.005, context: 1 }), ..Options::default() }
}

fn annotated(profile: &Profile, options: &Options, style: Style) -> String {
    written(|out| annotate::write(profile, options, &style, out))
}

#[test]
fn a_python_line_is_split_by_the_layers_below_it() {
    let profile = simulation().profile();
    let call = "90.0% ±1.3 7 step(grid)";
    let wide = annotated(&profile, &excerpts(), Style::default());
    assert_has_lines(&wide, &[&format!("{call} native 83%, Python 17%"), "10.0% ±1.3 8 save(grid) kernel"]);
    assert_has_lines(&wide, &["45.0% ±2.2 45.0% 3 u[i] = relax(u, i); native", "4 }"]);
    assert_has_lines(&annotated(&profile, &excerpts(), plain(70)), &[call, "↳ native 83%, Python 17%"]);
}

#[test]
fn excerpts_show_hot_lines_their_neighbours_and_their_functions_head() {
    let mut sketch = Sketch::new();
    sketch.source("/job/app.py", (1..100).map(|number| format!("line{number}\n")).collect::<String>());
    let profile = sketch.add(1999, &["f@/job/app.py:50"]).add(1, &["f@/job/app.py:90"]).profile();
    let expected = ["1 line1", "⋮", "49 line49", "99.9% ±0.2 99.9% 50 line50 Python", "51 line51", ""];
    assert_has_lines(&annotated(&profile, &excerpts(), Style::default()), &expected);
    assert!(annotated(&profile, &Options::default(), Style::default()).contains("line99"));
}

#[test]
fn library_lines_that_only_pass_calls_on_are_left_out() {
    let path = "/venv/lib/python3.12/site-packages/pandas/ops.py";
    let mut sketch = Sketch::new();
    sketch.source(path, "@final\ndef apply():\n    a\n    b\n    c\n    work()\n    d\n    e\n    forward()\n");
    let profile = sketch.add(2000, &[&format!("apply@{path}:9"), &format!("apply@{path}:6")]).profile();
    let expected = ["2 def apply():", "⋮", "5 c", "100% ±0.1 100% 6 work() Python", "7 d", ""];
    assert_has_lines(&annotated(&profile, &excerpts(), Style::default()), &expected);
    let asked = Options { sources: vec!["pandas".parse().unwrap()], ..excerpts() };
    assert!(annotated(&profile, &asked, Style::default()).contains("forward()"));
}

#[test]
fn a_file_without_its_text_says_why() {
    let text = annotated(&simulation().profile(), &excerpts(), Style::default());
    assert_has_lines(
        &text,
        &["numpy/linalg.py 25.0% total (500 ms), 0% self", "No source: it was recorded with --no-source."],
    );
    assert_has_lines(&text, &["25.0% ±1.9 9 in norm native"]);

    let shrunk = Sketch::new().source("/job/app.py", "pass\n").add(9, &["f@/job/app.py:4000000000"]).profile();
    let text = annotated(&shrunk, &excerpts(), Style::default());
    assert!(text.contains("past its end") && text.contains("4000000000  in f"), "{text}");
}

#[test]
fn any_byte_of_an_instruction_counts_for_it() {
    let mut sketch = simulation();
    let frame = sketch.frame("sweep@/job/solver.cpp:3");
    let mut profile = sketch.profile();
    let Frame { function, file, .. } = profile.frames[frame];
    let lines = vec![CodeLine { offset: 0, file, line: 3 }, CodeLine { offset: 4, file, line: 2 }];
    let (module, bytes) = (profile.functions[function].module.unwrap(), b"\xf2\x0f\x5e\xc1\x75\xfa\xc3".to_vec());
    profile.machine_code.push(MachineCode { function, module, address: 0x1000, bytes, lines });
    // The third sample has the same address in another module.
    for (sample, address) in profile.samples.iter_mut().zip([0x1003, 0x1004, 0x1000]) {
        sample.address = address;
    }
    let options = Options { asm: true, ..excerpts() };
    profile.runs[RunId(0)].machine.architecture = "x86_64".into();
    let expected = [
        "solver.cpp:3 u[i] = relax(u, i);",
        "45.0% ±2.2 1000 divsd xmm0, xmm1",
        "solver.cpp:2 for (int i = 1; i < n; i++)",
        "5.0% ±1.0 1004 jne 0x1000 sweep",
        "1006 ret",
    ];
    let text = annotated(&profile, &options, Style::default());
    assert_has_lines(&text, &expected);
    assert!(text.contains("25.0% of the time is in functions whose machine code the recording lacks"), "{text}");

    profile.runs[RunId(0)].machine.architecture = "riscv64".into();
    assert!(annotated(&profile, &options, Style::default()).contains("cannot decode the architecture \"riscv64\""));
}

#[test]
fn mirrored_paths_stay_inside_and_apart() {
    let (long, deep) = (format!("/{}.py", "é".repeat(400)), format!("{}x.py", "/folder".repeat(2000)));
    let paths =
        ["/job/a.py", "../../job/a.py", "/job/a.py/b.py", "/x/../../../etc/c.py", "..", "", "/a\0b\n.py", &long, &deep];
    let mut sketch = Sketch::new();
    for path in paths {
        sketch.add(1, &[&format!("f@{path}:1")]);
    }
    let listings = mirror::listings(&sketch.profile(), &Options::default()).unwrap();
    let mut written: Vec<_> = listings.iter().map(|listing| listing.path.to_str().unwrap()).collect();
    for listing in &listings {
        let is_plain = |component| matches!(component, Component::Normal(name) if name.len() < 256);
        assert!(listing.path.components().all(is_plain) && listing.path.as_os_str().len() < 4000);
    }
    written.retain(|path| path.len() < 100);
    written.sort();
    assert_eq!(
        written,
        ["a\\x00b\\n.py", "etc/c.py", "job/a.py/b.py", "job/a.py~2", "job/a.py~3", "unnamed", "unnamed~2"]
    );
}
