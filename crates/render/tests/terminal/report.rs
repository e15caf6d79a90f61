use coresample_render::report::{self, By, Options, Shape, Sort};
use coresample_render::terminal::Style;
use profile::{Direction, Profile, Track};
use serde_json::{Value, json};

use crate::sketch::*;

fn text(profile: &Profile, options: Options) -> String {
    written(|out| report::write(profile, &options, &Style::default(), out))
}

fn by(by: By) -> Options {
    Options { by, ..Options::default() }
}

fn shaped(shape: Shape) -> Options {
    Options { shape, ..Options::default() }
}

fn document(options: Options) -> Value {
    serde_json::from_str(&written(|out| report::json::write(&simulation().profile(), &options, out))).unwrap()
}

#[test]
fn tables_give_self_and_total_time() {
    let profile = simulation().profile();
    for (kind, row) in [
        (By::Function, "15.0% ±1.6 300 ms 90.0% ±1.3 Python step app.py:1"),
        (By::Line, "45.0% ±2.2 900 ms 45.0% ±2.2 solver.cpp:3 sweep u[i] = relax(u, i);"),
        (By::Module, "25.0% ±1.9 numpy/linalg.py /venv/lib/python3.12/site-packages/"),
        (By::Layer, "15.0% ±1.6 300 ms 100% ±0.1 Python"),
        (By::Process, "100% ±0.1 2.00 s 70 python3 app.py native 75%, Python 15%, kernel 10%"),
    ] {
        assert_has_lines(&text(&profile, by(kind)), &[row]);
    }
}

#[test]
fn threads_have_a_row_each() {
    let mut sketch = simulation();
    let threads = &mut sketch.builder.profile.tracks;
    sketch.thread = threads.push(Track { tid: 71, name: "blas".into(), ..threads[sketch.thread].clone() });
    let text = text(&sketch.add(6000, &["gemm@libblas.so"]).profile(), by(By::Thread));
    assert!(text.starts_with("python3 app.py: 8.00 s of CPU time in 2.10 s, 2 threads\n"), "{text}");
    assert_has_lines(&text, &["75.0% ±0.9 6.00 s 70 71 blas native"]);
}

#[test]
fn rows_that_are_left_out_are_counted() {
    let text = text(&simulation().profile(), Options { sort: Sort::Total, limit: Some(3), ..Options::default() });
    assert_has_lines(
        &text,
        &["15.0% ±1.6 300 ms 90.0% ±1.3 Python step app.py:1", "85.0% in 5 more rows; --all shows them"],
    );
}

#[test]
fn the_tree_indents_only_at_forks() {
    let text = text(&simulation().profile(), shaped(Shape::Tree(Direction::TopDown)));
    let column = text.lines().find_map(|line| line.find("Function")).unwrap();
    let tree: Vec<String> = text.lines().skip(3).take(8).map(|line| line.chars().skip(column).collect()).collect();
    let expected = [
        "<module>  app.py:1",
        "main  app.py:1",
        "├─ step  app.py:1",
        "│  ├─ sweep  solver.cpp:1",
        "│  └─ norm  numpy/linalg.py:1",
        "│     DOUBLE_dot  _multiarray.so",
        "└─ write  libc.so.6",
        "   [kernel]",
    ];
    assert_eq!(tree, expected);
}

#[test]
fn bottom_up_starts_at_the_leaves() {
    let text = text(&simulation().profile(), Options { depth: Some(2), ..shaped(Shape::Tree(Direction::BottomUp)) });
    assert_has_lines(&text, &["50.0% ±2.2 1.00 s sweep solver.cpp:1", "50.0% ±2.2 1.00 s step app.py:1", ""]);
}

#[test]
fn a_deep_recursion_shows_both_ends() {
    let mut frames = ["even@/job/app.py:1", "odd@/job/app.py:2"].repeat(25_000);
    frames.push("leaf@/job/app.py:3");
    let text = text(&Sketch::new().add(2000, &frames).profile(), shaped(Shape::Tree(Direction::TopDown)));
    assert!(text.contains("… 49,961 more calls") && text.contains("leaf") && text.lines().count() < 50, "{text}");
}

#[test]
fn the_call_graph_puts_a_function_between_callers_and_callees() {
    let block = [
        "90.0% ±1.3 1.80 s from main app.py:1",
        "90.0% ±1.3 1.80 s 15.0% ±1.6 step app.py:1",
        "50.0% ±2.2 1.00 s calls sweep solver.cpp:1",
        "25.0% ±1.9 500 ms calls norm numpy/linalg.py:1",
    ];
    assert_has_lines(&text(&simulation().profile(), shaped(Shape::CallGraph)), &block);
}

#[test]
fn files_with_one_name_are_told_apart() {
    let mut sketch = Sketch::new();
    sketch.add(9, &["a@/x/one/tasks.py:1", "b@/x/two/tasks.py:1", "c@/x/pkg/__init__.py:1", "d@/job/sub/only.py:1"]);
    let text = text(&sketch.profile(), by(By::Line));
    for label in [" one/tasks.py:1", " two/tasks.py:1", " pkg/__init__.py:1", " sub/only.py:1"] {
        assert!(text.contains(label), "{text}");
    }
}

#[test]
fn modules_lose_their_packaging_tags() {
    let names = ["algos.cpython-312-x86_64-linux-gnu.so", "libgomp-a34b3233.so.1", "ld-linux-x86-64.so.2", "pypy3.9"];
    assert_eq!(names.map(coresample_render::labels::without_tags), ["algos.so", "libgomp.so.1", names[2], names[3]]);
}

#[test]
fn self_times_add_up_in_every_json_table() {
    for &(name, kind) in By::NAMED {
        let document = document(by(kind));
        let own: u64 = document["rows"].as_array().unwrap().iter().map(|row| row["self"]["ns"].as_u64().unwrap()).sum();
        assert_eq!((&document["by"], &document["total_ns"], own), (&json!(name), &json!(2000 * MS), 2000 * MS));
    }
}

/// If this fails, scripts that read the JSON break too.
#[test]
fn the_json_keeps_its_contract() {
    let mut line = document(Options { limit: Some(1), ..by(By::Line) });
    line["notes"] = json!([]);
    let margin = line["rows"][0]["self"]["margin"].as_f64().unwrap();
    assert!((margin - 0.0218).abs() < 0.0001);
    let time = json!({"ns": 900 * MS, "samples": 900, "share": 0.45, "margin": margin});
    let function = json!({
        "name": "sweep", "full_name": "sweep", "name_kind": "exact", "layer": "native",
        "module": "/job/solver.so", "file": "/job/solver.cpp", "line": 1,
    });
    let expected = json!({
        "version": 1, "kind": "table", "by": "line", "metric": "time", "total_ns": 2000 * MS, "samples": 2000, "notes": [],
        "clock": "cpu", "off_cpu_ns": 0, "waits_ns": {}, "mpi_wait_ns": 0,
        "runs": [{
            "command": ["/usr/bin/python3", "app.py"], "directory": "/job", "host": "", "rank": null, "engine": "perf",
            "clock": "cpu", "rate": 1000, "rate_is_auto": false, "duration_ns": 2100 * MS, "exit_code": 0, "exit_signal": null,
            "recorded_ns": 2100 * MS,
        }],
        "quality": {"achieved_rate": 1000.0, "unwound": 1.0, "named": 1.0, "with_lines": 0.65, "lost": 0.0},
        "rows": [{
            "file": "/job/solver.cpp", "line": 3, "text": "    u[i] = relax(u, i);", "function": function,
            "self": time, "total": time, "causes_ns": {},
        }],
    });
    assert_eq!(line, expected);

    let keys = |value: &Value| {
        let mut keys: Vec<_> = value.as_object().unwrap().keys().cloned().collect();
        keys.sort();
        keys.join(" ")
    };
    for (options, pointer, expected) in [
        (by(By::Function), "", "function self total"),
        (by(By::Module), "", "name path self total"),
        (by(By::Layer), "", "layer self total"),
        (by(By::Thread), "", "name process self tid total"),
        (by(By::Process), "/process", "command executable host pid rank title"),
        (shaped(Shape::Tree(Direction::BottomUp)), "", "depth function recursive self total"),
        (shaped(Shape::CallGraph), "", "callees callers function self total"),
        (shaped(Shape::CallGraph), "/callers/0", "function total"),
    ] {
        assert_eq!(keys(document(options)["rows"][0].pointer(pointer).unwrap()), expected);
    }
}
