//! The objects that every JSON document shares.
//!
//! Scripts depend on these names, which `docs/json.md` lists. Fields may be added; any other change raises [`VERSION`].

use std::collections::BTreeMap;
use std::io::{self, Write};

use profile::state::Wait;
use profile::{CallTree, Category, Exit, FunctionFlags, FunctionId, Layer, Profile, RunId, Unit, Weight};
use serde::{Serialize, Serializer};

use crate::memory;
use crate::trust::{self, Quality};

const VERSION: u32 = 1;

pub fn write(kind: &str, body: impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    #[derive(Serialize)]
    struct Document<'a, B> {
        version: u32,
        kind: &'a str,
        #[serde(flatten)]
        body: B,
    }
    serde_json::to_writer_pretty(&mut *out, &Document { version: VERSION, kind, body })?;
    writeln!(out)
}

/// What a profile measured, and how well.
#[derive(Serialize)]
pub struct Overview<'a> {
    metric: &'static str,
    clock: &'static str,
    #[serde(flatten)]
    total: Quantity,
    #[serde(skip_serializing_if = "Option::is_none")]
    margin_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    untouched_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    peak_resident_bytes: Option<u64>,
    samples: u64,
    off_cpu_ns: u64,
    /// By the name of their state.
    waits_ns: BTreeMap<&'static str, u64>,
    mpi_wait_ns: u64,
    runs: Vec<Run<'a>>,
    quality: Shares,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Run<'a> {
    command: &'a [String],
    directory: &'a str,
    host: &'a str,
    rank: Option<u32>,
    engine: &'static str,
    clock: &'static str,
    rate: u32,
    rate_is_auto: bool,
    duration_ns: Option<u64>,
    recorded_ns: Option<u64>,
    exit_code: Option<i32>,
    exit_signal: Option<i32>,
}

#[derive(Serialize)]
struct Shares {
    achieved_rate: Option<f64>,
    unwound: f64,
    named: f64,
    with_lines: f64,
    lost: f64,
}

impl<'a> Overview<'a> {
    pub fn of(tree: &CallTree<'a>) -> Self {
        let Quality { rate: achieved_rate, unwound, named, with_lines, lost, .. } = Quality::of(tree);
        let (profile, time) = (tree.profile, tree.profile.overall());
        let off_cpu = Category::all().filter(|category| category.layer() == Layer::OffCpu);
        let waits = Wait::ALL.map(|wait| (wait.state(), time.split.get(Category::Waiting(wait))));
        Self {
            clock: profile.clock().name(),
            metric: profile.metric.name(),
            total: Quantity::new("total", tree.whole.value, profile.unit()),
            margin_bytes: profile.metric.is_heap().then(|| tree.whole.margin()),
            untouched_bytes: profile.metric.is_heap().then(|| time.split.get(Category::Untouched)),
            peak_resident_bytes: memory::peak_resident(profile),
            samples: tree.whole.samples,
            off_cpu_ns: off_cpu.map(|category| time.split.get(category)).sum(),
            waits_ns: waits.into_iter().filter(|&(_, ns)| ns > 0).collect(),
            mpi_wait_ns: time.mpi_wait_ns,
            runs: profile.runs.iter().map(|(id, _)| Run::of(profile, id)).collect(),
            quality: Shares { achieved_rate, unwound, named, with_lines, lost },
            notes: trust::notes(tree),
        }
    }
}

impl<'a> Run<'a> {
    fn of(profile: &'a Profile, id: RunId) -> Self {
        let run = &profile.runs[id];
        let (exit_code, exit_signal) = match run.ending.as_ref().and_then(|ending| ending.exit) {
            Some(Exit::Code(code)) => (Some(code), None),
            Some(Exit::Signal(signal)) => (None, Some(signal)),
            None => (None, None),
        };
        Self {
            command: &run.command,
            directory: &run.directory,
            host: &run.host,
            rank: run.rank,
            engine: run.engine.name(),
            clock: run.clock.name(),
            rate: run.rate,
            rate_is_auto: run.options.is_rate_auto,
            duration_ns: run.ending.as_ref().map(|ending| ending.duration_ns),
            recorded_ns: profile.recorded_ns(id),
            exit_code,
            exit_signal,
        }
    }
}

/// One field whose name ends in its unit, such as `total_ns` or `total_bytes`. Flatten it into its object.
pub struct Quantity {
    name: String,
    value: u64,
}

impl Quantity {
    pub fn new(name: &str, value: u64, unit: Unit) -> Self {
        Self { name: format!("{name}_{}", unit.symbol()), value }
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([(&self.name, self.value)])
    }
}

/// A part of the whole.
#[derive(Serialize)]
pub struct Amount {
    #[serde(flatten)]
    value: Quantity,
    #[serde(skip_serializing_if = "Option::is_none")]
    margin_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub untouched_bytes: Option<u64>,
    samples: u64,
    share: f64,
    margin: f64,
}

impl Amount {
    pub fn of(part: Weight, tree: &CallTree) -> Self {
        let unit = tree.profile.unit();
        Self {
            value: Quantity { name: unit.symbol().into(), value: part.value },
            margin_bytes: (unit == Unit::Bytes).then(|| part.margin()),
            untouched_bytes: None,
            samples: part.samples,
            share: part.share_of(tree.whole),
            margin: tree.margin_of(part),
        }
    }
}

#[derive(Serialize)]
pub struct Function<'a> {
    name: &'a str,
    full_name: &'a str,
    name_kind: &'static str,
    layer: &'static str,
    module: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
}

impl<'a> Function<'a> {
    pub fn of(profile: &'a Profile, id: FunctionId) -> Self {
        let function = &profile.functions[id];
        let kinds = [
            (FunctionFlags::STATE, "state"),
            (FunctionFlags::UNNAMED, "address"),
            (FunctionFlags::INFERRED, "inferred"),
        ];
        Self {
            name: &function.name,
            full_name: function.full_name.as_ref().unwrap_or(&function.name),
            name_kind: kinds
                .iter()
                .find(|&&(flag, _)| function.flags.contains(flag))
                .map_or("exact", |&(_, kind)| kind),
            layer: layer(function.layer),
            module: function.module.map(|module| profile.modules[module].path.as_str()),
            file: function.file.map(|file| profile.files[file].path.as_str()),
            line: Some(function.line).filter(|&line| line > 0),
        }
    }
}

pub fn layer(layer: Layer) -> &'static str {
    match layer {
        Layer::Python => "python",
        Layer::Cython => "cython",
        Layer::Native => "native",
        Layer::Numba => "numba",
        Layer::PyPyJit => "pypy_jit",
        Layer::Jit => "jit",
        Layer::Interpreter => "interpreter",
        Layer::Kernel => "kernel",
        Layer::Other => "other",
        Layer::OffCpu => "off_cpu",
    }
}
