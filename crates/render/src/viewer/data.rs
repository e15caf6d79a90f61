//! The profile as the page's scripts read it. `scripts/profile.js` is the other side.

use profile::{CallTree, Exit, Layer, Profile, Regions};
use serde::Serialize;

use super::code::Code;
use super::document::{Columns, text};
use super::instructions::{Instructions, Listing};
use super::kinds::{KindTable, Kinds};
use super::measures::{self, Measure};
use super::thin::{self, Limits};
use super::tracks::Tracks;
use crate::export::palette;
use crate::export::preorder::Preorder;
use crate::labels::{self, Labels};
use crate::trust::{self, Quality};
use crate::{captions, memory};

const LIMITS: Limits = Limits { samples: 1_000_000, stacks: 400_000 };

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    title: String,
    measures: Vec<Measure>,
    /// The one of those that is shown at first.
    first_measure: usize,
    /// Nothing in a recording that has no readings of memory.
    memory: Option<Memory>,
    facts: Vec<(&'static str, String)>,
    /// All of them, for the first measure.
    notes: Vec<String>,
    /// The name and colour of each.
    layers: Vec<(&'static str, String)>,
    #[serde(flatten)]
    code: Code,
    #[serde(flatten)]
    tracks: Tracks,
    kinds: KindTable,
    listings: Vec<Listing>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Memory {
    peak_resident: u64,
    /// In microseconds, if the heap has one peak.
    heap_peak_at: Option<u64>,
    /// A time in microseconds, and the bytes of resident memory and of the heap from then on.
    points: Vec<[u64; 3]>,
}

impl Page {
    pub fn new(whole: &Profile, columns: &mut Columns) -> Self {
        let shown = whole.of_metric(whole.metric);
        let whole_tree = CallTree::new(&shown);
        let (profile, thinning) = thin::thinned(whole, LIMITS);
        let (metrics, mut measures) = measures::of(&profile);
        let first_measure = measures.iter().position(|measure| metrics[measure.series] == whole.metric).unwrap_or(0);
        for (index, measure) in measures.iter_mut().enumerate() {
            let is_first = index == first_measure;
            let own =
                if is_first { trust::warnings(&whole_tree) } else { memory::notes(whole, metrics[measure.series]) };
            measure.warnings = thinning.iter().chain(&own).map(|note| text(note)).collect();
        }
        let (labels, tree) = (Labels::new(&profile), Preorder::of_frames(&profile));
        let code = Code::new(&profile, &labels, &tree, &metrics, columns);
        let instructions = Instructions::new(&profile);
        let regions = Regions::of(&profile);
        let mut kinds = Kinds::new(&profile, &instructions);
        let tracks = Tracks::new(&profile, &labels, &regions, &metrics, &mut kinds, columns);
        Self {
            title: text(&captions::title(whole)),
            first_measure,
            measures,
            memory: Memory::new(whole),
            facts: facts(&whole_tree),
            notes: trust::notes(&whole_tree).iter().map(|note| text(note)).collect(),
            layers: Layer::ALL.iter().map(|&layer| (layer.name(), palette::of(layer).to_string())).collect(),
            kinds: kinds.finish(&tree.row_of, columns),
            listings: instructions.listings(&labels, &code),
            code,
            tracks,
        }
    }
}

impl Memory {
    fn new(profile: &Profile) -> Option<Self> {
        let heap_peak = profile.memory_usage.first()?.heap_peak.filter(|_| profile.memory_usage.len() == 1);
        let points = Some(memory::timeline::summed(profile)).filter(|points| !points.is_empty())?;
        Some(Self {
            peak_resident: memory::peak_resident(profile)?,
            heap_peak_at: heap_peak.map(|peak| peak.time_ns / 1000),
            points: points.iter().map(|point| [point.time_ns / 1000, point.resident, point.heap]).collect(),
        })
    }
}

fn facts(tree: &CallTree) -> Vec<(&'static str, String)> {
    let mut facts = vec![("Quality", Quality::of(tree).line())];
    if let Some(run) = tree.profile.runs.rows().first() {
        let machine = &run.machine;
        facts.push(("Command", labels::command(&run.command)));
        facts.extend(run.ending.as_ref().and_then(|ending| ending.exit).map(|exit| match exit {
            Exit::Code(code) => ("Exit status", code.to_string()),
            Exit::Signal(signal) => ("Ended by", format!("signal {signal}")),
        }));
        facts.push(("Machine", format!("{} × {}, Linux {}", machine.cpus, machine.cpu_model, machine.kernel)));
        facts.push(("Recorded by", format!("coresample {}", run.tool_version)));
    }
    facts.into_iter().map(|(name, value)| (name, text(&value))).collect()
}
