//! The instructions of hot compiled functions, and the one that each sample was in.

use std::collections::BTreeSet;

use profile::{Activity, FrameId, FunctionId, MachineCode, Profile, Sample, StackId, Table, Unit};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::code::Code;
use super::document::text;
use crate::annotate::arch::{self, Instruction};
use crate::annotate::{line_at, surroundings};
use crate::labels::{self, Labels};
use crate::source::Sources;

/// A function with more instructions has only those near the sampled ones on the page.
const WHOLE_INSTRUCTIONS: usize = 200;
const CONTEXT: usize = 8;
/// The hottest functions are listed until they have this many instructions together.
const MOST_INSTRUCTIONS: usize = 12_000;
/// Fewer samples say nothing about a function's instructions.
const LEAST_SAMPLES: u64 = 3;

pub struct Instructions<'a> {
    profile: &'a Profile,
    running: Table<StackId, Option<FrameId>>,
    listed: Vec<(&'a MachineCode, Vec<Instruction>)>,
    numbers: FxHashMap<Hit, u32>,
}

/// The function that was running, and the address.
type Hit = (FunctionId, u64);

#[derive(Serialize)]
pub struct Listing {
    name: String,
    rows: Vec<Row>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    /// In hexadecimal, since a script's numbers have only 53 bits.
    address: String,
    text: String,
    follows_gap: bool,
    /// On the first of a run of instructions for one source line.
    #[serde(skip_serializing_if = "Option::is_none")]
    heading: Option<Heading>,
}

#[derive(Default, Serialize)]
struct Heading {
    file: Option<u64>,
    line: u32,
    place: String,
    text: String,
}

impl<'a> Instructions<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let mut this =
            Self { profile, running: profile.running_frames(), listed: Vec::new(), numbers: FxHashMap::default() };
        let architecture = profile.architecture().unwrap_or_default();
        let mut count = 0;
        for (code, hits) in this.hottest_code() {
            let Some(all) = arch::disassemble(architecture, code.address, &code.bytes) else { continue };
            let index_in = |list: &[Instruction], address| list.partition_point(|it| it.bytes.end <= address);
            let sampled: BTreeSet<_> = hits.iter().map(|&(_, address)| index_in(&all, address)).collect();
            let context = if all.len() <= WHOLE_INSTRUCTIONS { WHOLE_INSTRUCTIONS } else { CONTEXT };
            let ranges = surroundings(sampled.into_iter(), context, all.len());
            let is_kept = |index: &usize| ranges.iter().any(|range| range.contains(index));
            let kept: Vec<_> = all.into_iter().enumerate().filter(|(at, _)| is_kept(at)).map(|(_, it)| it).collect();
            let indices = hits.into_iter().map(|hit| (hit, index_in(&kept, hit.1))).filter(|&(_, at)| at < kept.len());
            this.numbers.extend(indices.map(|(hit, index)| (hit, (count + index) as u32)));
            count += kept.len();
            this.listed.push((code, kept));
            if count >= MOST_INSTRUCTIONS {
                break;
            }
        }
        this
    }

    /// Counted through all listings.
    pub fn number(&self, sample: &Sample) -> Option<u32> {
        self.numbers.get(&self.hit(sample)?).copied()
    }

    pub fn listings(&self, labels: &Labels, page: &Code) -> Vec<Listing> {
        let sources = Sources::new(self.profile);
        let heading = |(file, line)| Heading {
            file: page.file_numbers.get(file),
            line,
            place: text(&labels.line(file, line)),
            text: sources.line(file, line).unwrap_or_default().trim().into(),
        };
        let listing = |(code, instructions): &(&MachineCode, Vec<Instruction>)| {
            let (mut next, mut previous) = (code.address, None);
            let rows = instructions.iter().map(|instruction| {
                let line = line_at(code, instruction.bytes.start);
                let follows_gap = std::mem::replace(&mut next, instruction.bytes.end) != instruction.bytes.start;
                let is_first = std::mem::replace(&mut previous, line) != line || follows_gap;
                Row {
                    address: format!("{:x}", instruction.bytes.start),
                    text: instruction.text.clone(),
                    follows_gap,
                    heading: is_first.then(|| line.map(heading).unwrap_or_default()),
                }
            });
            Listing { name: text(&labels::function(&self.profile.functions[code.function])), rows: rows.collect() }
        };
        self.listed.iter().map(listing).collect()
    }

    fn hit(&self, sample: &Sample) -> Option<Hit> {
        let was_running = sample.metric.unit() == Unit::Nanoseconds && sample.activity != Activity::OffCpu;
        let frame = self.running[sample.stack].filter(|_| was_running && sample.address != 0)?;
        Some((self.profile.frames[frame].function, sample.address))
    }

    /// The machine code that has samples, hottest first, with the hits in it.
    fn hottest_code(&self) -> Vec<(&'a MachineCode, Vec<Hit>)> {
        let profile = self.profile;
        let mut counts = FxHashMap::<Hit, u64>::default();
        for (hit, sample) in profile.samples.iter().filter_map(|sample| Some((self.hit(sample)?, sample))) {
            *counts.entry(hit).or_default() += u64::from(sample.count);
        }
        let mut found: Vec<_> = profile.machine_code.iter().map(|code| (0, code, Vec::new())).collect();
        for (hit @ (function, address), count) in counts {
            // Modules reuse each other's addresses.
            let has_hit = |code: &MachineCode| {
                address.checked_sub(code.address).is_some_and(|offset| offset < code.bytes.len() as u64)
                    && (function == code.function || profile.functions[function].module == Some(code.module))
            };
            let holders = found.iter_mut().filter(|(_, code, _)| has_hit(code));
            if let Some((samples, _, hits)) = holders.max_by_key(|(_, code, _)| code.function == function) {
                *samples += count;
                hits.push(hit);
            }
        }
        found.retain(|&(samples, ..)| samples >= LEAST_SAMPLES);
        found.sort_by_key(|&(samples, ..)| std::cmp::Reverse(samples));
        found.into_iter().map(|(_, code, hits)| (code, hits)).collect()
    }
}
