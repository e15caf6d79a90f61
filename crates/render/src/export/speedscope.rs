//! speedscope's own format: one sampled profile for each thread, in order of time.

use std::io::{self, Write};

use profile::{Profile, StackId};
use serde::{Serialize, Serializer};

use super::timeline;
use crate::captions;
use crate::labels::Labels;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct File<'a> {
    #[serde(rename = "$schema")]
    schema: &'static str,
    exporter: &'static str,
    name: String,
    active_profile_index: usize,
    shared: Shared<'a>,
    profiles: Vec<Sampled<'a>>,
}

#[derive(Serialize)]
struct Shared<'a> {
    frames: Vec<Function<'a>>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "sampled", rename_all = "camelCase")]
struct Sampled<'a> {
    name: String,
    unit: &'static str,
    start_value: u64,
    end_value: u64,
    samples: Vec<Stack<'a>>,
    weights: Vec<u64>,
}

/// Spelled out only as it is written, because the format repeats every stack in full.
struct Stack<'a>(&'a Profile, StackId);

impl Serialize for Stack<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let &Self(profile, stack) = self;
        serializer.collect_seq(profile.frames_down(stack).into_iter().map(|frame| profile.frames[frame].function))
    }
}

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let frames = profile.functions.rows().iter().map(|function| {
        let file = function.file.map(|file| profile.files[file].path.as_str());
        let module = function.module.map(|module| profile.modules[module].path.as_str());
        let line = (file.is_some() && function.line > 0).then_some(function.line);
        Function { name: &function.name, file: file.or(module), line }
    });
    let labels = Labels::new(profile);
    let threads = timeline::by_track(profile).into_iter().map(|(thread, samples)| {
        let (name, tid) = (labels.track(thread), profile.tracks[thread].tid);
        let (samples, weights): (_, Vec<u64>) = samples
            .chunk_by(|one, next| one.stack == next.stack)
            .map(|alike| (Stack(profile, alike[0].stack), alike.iter().map(|sample| sample.value).sum::<u64>()))
            .unzip();
        let measure = captions::unusual_measure(profile);
        let name = format!("{name} (tid {tid}, {}{measure})", captions::process(profile, thread));
        Sampled { name, unit: profile.unit().name(), start_value: 0, end_value: weights.iter().sum(), samples, weights }
    });
    let profiles: Vec<_> = threads.collect();
    let file = File {
        schema: "https://www.speedscope.app/file-format-schema.json",
        exporter: concat!("coresample@", env!("CARGO_PKG_VERSION")),
        name: captions::title(profile),
        active_profile_index: (0..profiles.len()).max_by_key(|&index| profiles[index].end_value).unwrap_or(0),
        shared: Shared { frames: frames.collect() },
        profiles,
    };
    Ok(serde_json::to_writer(out, &file)?)
}
