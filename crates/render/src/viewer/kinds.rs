//! All that the page knows of a sample but for its track, its time and its value is its kind. Many samples share one,
//! so the page weighs the kinds in a selection, and every pane works from those.

use causes::OperationId;
use profile::{Activity, Category, Cause, Profile, Sample, StackId, Table, Unit};
use serde::Serialize;

use super::document::{Column, Columns, text};
use super::instructions::Instructions;
use super::measures::Idle;
use super::numbering::Numbering;
use crate::labels;
use crate::summary::{Advisor, Sites};

const WAIT: u8 = 1;
const IDLE: u8 = 2;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Kind<'a> {
    stack: StackId,
    category: u8,
    flags: u8,
    cause: Option<Cause>,
    regions: &'a [&'a str],
    instruction: Option<u32>,
}

pub struct Kinds<'a> {
    profile: &'a Profile,
    instructions: &'a Instructions<'a>,
    category_of: Box<dyn Fn(&Sample) -> Category>,
    idle: Idle,
    kinds: Numbering<Kind<'a>>,
}

/// In the columns from `cause` on, 0 is none, and any other number is one more than an index.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KindTable {
    stack: Column,
    category: Column,
    flags: Column,
    region_set: Column,
    cause: Column,
    cure: Column,
    operation: Column,
    /// Counted through all listings.
    instruction: Column,
    /// The name and layer of each.
    categories: Vec<(&'static str, u8)>,
    causes: Vec<String>,
    cures: Vec<&'static str>,
    /// The name and library of each.
    operations: Vec<(String, String)>,
    regions: Vec<String>,
    region_sets: Vec<Vec<u64>>,
}

impl<'a> Kinds<'a> {
    pub fn new(profile: &'a Profile, instructions: &'a Instructions<'a>) -> Self {
        let (category_of, idle) = (Box::new(profile.categories()), Idle::of(profile));
        Self { profile, instructions, category_of, idle, kinds: Numbering::default() }
    }

    /// For a sample, or the part of one, that lies in these regions.
    pub fn number(&mut self, sample: &Sample, regions: &'a [&'a str]) -> u64 {
        let category = (self.category_of)(sample);
        let is_wait = sample.activity == Activity::OffCpu && sample.metric.unit() == Unit::Nanoseconds;
        self.kinds.number(Kind {
            stack: sample.stack,
            category: Category::all().position(|other| other == category).unwrap_or(0) as u8,
            flags: u8::from(is_wait) * WAIT + u8::from(self.idle.has(sample)) * IDLE,
            cause: sample.cause,
            regions,
            instruction: self.instructions.number(sample),
        })
    }

    pub fn finish(self, row_of: &Table<StackId, Option<usize>>, columns: &mut Columns) -> KindTable {
        let (kinds, sites) = (&self.kinds.items, Sites::new(self.profile));
        let advisor = Advisor::new(self.profile, &sites);
        let (mut cures, mut operations) = (Numbering::default(), Numbering::<OperationId>::default());
        let (mut region_sets, mut regions) = (Numbering::default(), Numbering::default());
        let mut column = |number: &mut dyn FnMut(&Kind<'a>) -> u64| columns.add(kinds.iter().map(number));
        let describe = |&id: &OperationId| {
            let operation = sites.operations.get(id);
            (text(&operation.name), text(&labels::without_tags(&operation.library)))
        };
        KindTable {
            stack: column(&mut |kind| row_of[kind.stack].unwrap_or(0) as u64),
            category: column(&mut |kind| kind.category.into()),
            flags: column(&mut |kind| kind.flags.into()),
            region_set: column(&mut |kind| region_sets.number(kind.regions)),
            cause: column(&mut |kind| kind.cause.map_or(0, |cause| cause as u64 + 1)),
            cure: column(&mut |kind| cures.optional(kind.cause.and_then(|cause| advisor.cure(kind.stack, cause)))),
            operation: column(&mut |kind| {
                // The cause says all about a compiler, an import or a collection.
                let is_explained = kind.cause.is_some_and(|cause| cause <= Cause::GarbageCollection);
                operations.optional(sites.operations.innermost(kind.stack).filter(|_| !is_explained))
            }),
            instruction: column(&mut |kind| kind.instruction.map_or(0, |number| u64::from(number) + 1)),
            categories: Category::all().map(|category| (category.name(), category.layer() as u8)).collect(),
            causes: Cause::NAMED.iter().map(|(_, cause)| cause.words()).collect(),
            cures: cures.items,
            operations: operations.items.iter().map(describe).collect(),
            region_sets: (region_sets.items.iter())
                .map(|names| names.iter().map(|&name| regions.number(name)).collect())
                .collect(),
            regions: regions.items.into_iter().map(text).collect(),
        }
    }
}
