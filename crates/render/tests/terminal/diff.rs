use coresample_render::diff::Diff;
use coresample_render::report::Sort;
use coresample_render::terminal::Style;
use profile::Profile;
use serde_json::{Value, json};

use crate::sketch::*;

fn before_and_after() -> [Profile; 2] {
    let main = "main@/job/app.py:1";
    let mut sketches = [Sketch::new(), Sketch::new()];
    sketches[0].add(1000, &[main, "steady@/job/app.py:2"]).add(500, &[main, "parse@/job/app.py:3"]);
    sketches[0].add(300, &[main, "old_way@/job/app.py:4"]).add(200, &[main, "libz.so+0x10@libz.so"]);
    sketches[1].add(1020, &[main, "steady@/job/app.py:12"]).add(1100, &[main, "parse@/job/app.py:13"]);
    sketches[1].add(120, &[main, "libz.so+0x80@libz.so"]).add(80, &[main, "libz.so+0xf0@libz.so"]);
    sketches.map(|sketch| sketch.profile())
}

#[test]
fn real_changes_come_first_and_noise_is_marked() {
    let [old, new] = before_and_after();
    let text = written(|out| Diff::new(&old, &new, Sort::Own).write(None, &Style::default(), out));
    assert_has_lines(&text, &["Slower by 320 ms (+16%), with a noise of ±197 ms"]);
    let rows = [
        "+600 ms ±120 ms +120% 500 ms 1.10 s +600 ms parse app.py:1",
        "-300 ms ±52.1 ms gone 300 ms 0 s -300 ms old_way app.py:1",
        "~ +20.0 ms ±135 ms +2.0% 1.00 s 1.02 s ~ +20.0 ms steady app.py:1",
        "~ 0 s ±4.24 ms 0 s 0 s +320 ms main app.py:1",
        "~ 0 s ±60.1 ms +0.0% 200 ms 200 ms ~ 0 s unnamed code in libz.so libz.so",
    ];
    assert_has_lines(&text, &rows);
}

#[test]
fn a_regression_passes_both_the_threshold_and_the_noise() {
    let [old, new] = before_and_after();
    let culprits = |threshold| -> Vec<String> {
        let regressions = Diff::new(&old, &new, Sort::Own).regressions(threshold);
        regressions.iter().map(|sentence| sentence.split(" got ").next().unwrap().into()).collect()
    };
    assert_eq!(culprits(0.0), ["the whole program", "parse"]);
    assert_eq!(culprits(0.2), ["parse"]);
    assert!(culprits(0.31).is_empty());
}

#[test]
fn the_json_keeps_its_contract() {
    let [old, new] = before_and_after();
    let text = written(|out| Diff::new(&old, &new, Sort::Own).write_json(None, out));
    let document: Value = serde_json::from_str(&text).unwrap();
    let change = json!({"old_ns": 500 * MS, "new_ns": 1100 * MS, "noise_ns": 120_074_976, "significant": true});
    let row = &document["rows"][0];
    assert_eq!((&row["function"]["name"], &row["self"], &row["total"]), (&json!("parse"), &change, &change));
    assert_eq!((&document["kind"], &document["new"]["total_ns"]), (&json!("diff"), &document["total"]["new_ns"]));
}

#[test]
fn the_users_own_code_comes_first_with_the_libraries_that_it_calls() {
    let lookup = format!("lookup@{MULTIARRAY}");
    let [old, new] = [200, 1200].map(|count| Sketch::new().add(count, &["parse@/job/app.py:3", &lookup]).profile());
    let text = squeezed(&written(|out| Diff::new(&old, &new, Sort::Own).write(Some(40), &Style::default(), out)));
    let rows: Vec<_> = text.iter().filter(|line| line.starts_with("+1.00 s")).collect();
    let ends = ["parse app.py:1", "app.py:3 parse", "lookup _multiarray.so"];
    assert!(rows.len() == 3 && rows.iter().zip(ends).all(|(row, end)| row.ends_with(end)), "{text:#?}");
}

#[test]
fn lines_are_paired_when_they_move_repeat_or_are_edited() {
    let at = |line: u32| format!("f@/job/app.py:{line}");
    let (mut old, mut new) = (Sketch::new(), Sketch::new());
    old.source("/job/app.py", "def f():\n  step()\n  load(a)\n  save()\n  step()\n  drop()\n");
    new.source("/job/app.py", "def f():\n  log()\n  step()\n  load(b)\n  save()\n  step()\n\ndef g():\n  drop()\n");
    old.add(100, &[&at(2)]).add(200, &[&at(3)]).add(300, &[&at(5)]).add(400, &[&at(6)]);
    new.add(500, &[&at(2)]).add(900, &[&at(3)]).add(200, &[&at(4)]).add(100, &[&at(6)]).add(400, &["g@/job/app.py:9"]);
    let (old, new) = (old.profile(), new.profile());
    let text = written(|out| Diff::new(&old, &new, Sort::Own).by_line().write_json(None, out));
    let document: Value = serde_json::from_str(&text).unwrap();
    let rows = document["rows"].as_array().unwrap().iter();
    let mut pairs: Vec<_> = rows.map(|row| (row["old_line"].as_u64(), row["new_line"].as_u64().unwrap())).collect();
    pairs.sort();
    assert_eq!(pairs, [(None, 2), (Some(2), 3), (Some(3), 4), (Some(5), 6), (Some(6), 9)]);
}
