//! Operations, cures, and what the summary leaves out.

use coresample_render::report::{self, By, Options};
use coresample_render::terminal::Style;
use profile::{FrameFlags, Layer, Profile};

use crate::sketch::*;

const PACKAGES: &str = "/venv/lib/python3.12/site-packages";

fn numpy(name: &str) -> String {
    format!("{name}@{PACKAGES}/numpy/_core/_multiarray_umath.so")
}

fn torch(name: &str) -> String {
    format!("{name}@{PACKAGES}/torch/lib/libtorch_cpu.so")
}

/// With its causes. Functions in `python.so` are the interpreter's.
fn labelled(sketch: &Sketch) -> Profile {
    let mut profile = sketch.profile();
    profile.functions = profile.functions.map(|function| {
        let is_interpreters = function.module.is_some_and(|id| profile.modules[id].name() == "python.so");
        profile::Function {
            layer: if is_interpreters { Layer::Interpreter } else { function.layer },
            ..function.clone()
        }
    });
    causes::label(&mut profile);
    profile
}

fn summary(sketch: &Sketch) -> String {
    written(|out| coresample_render::summary::write(&labelled(sketch), &plain(120), out))
}

fn operations(sketch: &Sketch) -> String {
    let options = Options { by: By::Operation, ..Options::default() };
    written(|out| report::write(&labelled(sketch), &options, &Style::default(), out))
}

#[test]
fn operators_of_pytorch_nest_below_their_backward_node() {
    let backward = format!("Tensor.backward@{PACKAGES}/torch/_tensor.py:9");
    let node = torch("torch::autograd::generated::EmbeddingBackward0::apply");
    let [zeros, again, fill] =
        ["zeros::call", "zeros::redispatch", "fill__Scalar::call"].map(|name| torch(&format!("at::_ops::{name}")));
    let (sum, leaf) = (torch("at::_ops::sum_dim_IntList::call"), torch("c10::function_ref<...>::callback_fn"));
    let mut sketch = Sketch::new();
    sketch.add(1500, &["train@/job/app.py:3", &backward, &node, &zeros, &again, &fill, &leaf]);
    sketch.add(500, &["train@/job/app.py:4", &sum, &leaf]);
    let rows = [
        "75.0% ±1.9 1.50 s 75.0% ±1.9 aten::fill_ torch",
        "25.0% ±1.9 500 ms 25.0% ±1.9 aten::sum torch",
        "75.0% ±1.9 Tensor.backward torch",
        "75.0% ±1.9 EmbeddingBackward0 torch",
        "75.0% ±1.9 aten::zeros torch",
    ];
    assert_has_lines(&operations(&sketch), &rows);
    let text = summary(&sketch);
    assert_has_lines(&text, &["75.0% ±1.9 torch aten::fill_ in EmbeddingBackward0 native"]);
    assert_has_lines(&text, &["75.0% ±1.9 train > Tensor.backward > EmbeddingBackward0 > aten::zeros > aten::fill_"]);
    assert!(!text.contains("function_ref"), "{text}");
}

#[test]
fn an_operation_is_the_public_function_with_all_that_it_calls_but_the_users_code() {
    let pandas = |name: &str| format!("{name}@{PACKAGES}/pandas/core/frame.py:1");
    let (wrapper, merge, apply) =
        (pandas("deprecate.<locals>.wrapper"), pandas("DataFrame.merge"), pandas("DataFrame.apply"));
    let mut sketch = Sketch::new();
    sketch.add(1200, &["main@/job/app.py:1", &wrapper, &merge, &numpy("array_take")]);
    sketch.add(800, &["main@/job/app.py:2", &apply, "score@/job/app.py:7"]);
    let rows = [
        "60.0% ±2.1 1.20 s 60.0% ±2.1 DataFrame.merge pandas",
        "40.0% ±2.1 800 ms 40.0% ±2.1 [own code] bytecode",
        "40.0% ±2.1 DataFrame.apply pandas",
        "",
    ];
    assert_has_lines(&operations(&sketch), &rows);
}

#[test]
fn the_dispatch_of_a_ufunc_is_named_only_if_one_loop_was_seen() {
    let (call, add, sine) = (numpy("ufunc_generic_fastcall"), numpy("DOUBLE_add_X86_V3"), numpy("DOUBLE_sin"));
    let (one, two) = ("main@/job/app.py:1", "main@/job/app.py:2");
    let mut sketch = Sketch::new();
    sketch.add(900, &[one, &call]).add(50, &[one, &call, &add]);
    sketch.add(700, &[two, &call]).add(50, &[two, &call, &add]).add(300, &[two, &call, &sine]);
    let rows = [
        "50.0% ±2.2 1.00 s 50.0% ±2.2 np.add numpy call overhead 90%",
        "35.0% ±2.1 700 ms 35.0% ±2.1 ufunc.__call__ numpy call overhead",
    ];
    assert_has_lines(&operations(&sketch), &rows);
}

#[test]
fn a_cure_counts_only_the_lines_that_suffer_from_its_cause() {
    let (call, work) = (numpy("ufunc_generic_fastcall"), numpy("DOUBLE_sqrt"));
    let mut sketch = Sketch::new();
    sketch.add(400, &["main@/job/app.py:1", &call]);
    sketch.add(200, &["main@/job/app.py:2", &call]).add(1400, &["main@/job/app.py:2", &call, &work]);
    let cure = [
        "What would help, and the most that it could save",
        "20% 400 ms of call overhead in app.py:1",
        "Each call into NumPy has a fixed cost: use larger arrays in fewer calls, or compile the loop.",
    ];
    assert_has_lines(&summary(&sketch), &cure);
}

#[test]
fn kernel_time_has_a_cause_only_if_the_recording_knows_the_instruction() {
    let cause = |flags| {
        let mut sketch = Sketch::new();
        sketch.add(10, &["main@/job/app.py:1", "[kernel]"]);
        sketch.builder.profile.frames[profile::FrameId(1)].flags = flags;
        labelled(&sketch).samples[0].cause.map(profile::Cause::name)
    };
    assert_eq!(cause(FrameFlags::SYSTEM_CALL), Some("system_calls"));
    assert_eq!(cause(FrameFlags::PAGE_FAULT), Some("page_faults"));
    assert_eq!(cause(FrameFlags::empty()), None);
}

#[test]
fn a_path_of_the_script_alone_and_the_interpreters_trivia_are_left_out() {
    let mut sketch = Sketch::new();
    for index in 0..50 {
        sketch.add(40, &["<module>@/job/etl.py:1", &format!("helper{index}@/usr/lib/python.so")]);
    }
    let text = summary(&sketch);
    assert!(!text.contains("call paths") && !text.contains("helper"), "{text}");
}

#[test]
fn code_starts_in_one_column_however_long_a_label_is() {
    let long = format!("/job/{}.py", "long_".repeat(20));
    let mut sketch = Sketch::new();
    sketch.source("/job/app.py", "x = 1").source(&long, "x = 2");
    sketch.add(900, &["main@/job/app.py:1"]).add(100, &[&format!("main@{long}:1")]);
    let options = Options { by: By::Line, ..Options::default() };
    let text = written(|out| report::write(&sketch.profile(), &options, &Style::default(), out));
    let columns: Vec<_> = text.lines().filter_map(|line| line.find("x = ")).collect();
    assert!(matches!(columns[..], [one, other] if one == other), "{text}");
}
