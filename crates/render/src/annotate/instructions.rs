//! The instructions of one hot function, in the order of their addresses, between the source lines that they are for.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use profile::{FileId, FunctionId, Layer, MachineCode, Weight};

use super::{Annotator, arch, surroundings};
use crate::figures::{duration, percent};
use crate::labels;
use crate::terminal::{Column, Grid, Paint, Style, Text, cells};

/// A source line takes several instructions, so these need more context.
const INSTRUCTIONS_PER_LINE: usize = 3;
/// A function's time is spread over many instructions, so these count as hot sooner.
const HOT_FACTOR: u64 = 2;

pub struct HotCode<'a> {
    pub code: &'a MachineCode,
    pub weight: Weight,
    by_address: BTreeMap<u64, Weight>,
}

impl<'a> Annotator<'a> {
    /// The wanted machine code that has samples, hottest first.
    pub(super) fn machine_code(&self) -> Vec<HotCode<'a>> {
        let profile = self.profile;
        let running = profile.running_frames();
        let mut hits = BTreeMap::<(u64, FunctionId), Weight>::new();
        for sample in profile.samples.iter().filter(|sample| sample.address != 0) {
            if let Some(frame) = running[sample.stack] {
                *hits.entry((sample.address, profile.frames[frame].function)).or_default() += Weight::of(sample);
            }
        }
        let heat = |code: &'a MachineCode| {
            let end = code.address.saturating_add(code.bytes.len() as u64);
            let mut by_address = BTreeMap::<u64, Weight>::new();
            // Modules reuse each other's addresses.
            for (&(address, function), &weight) in hits.range((code.address, FunctionId(0))..(end, FunctionId(0))) {
                if function == code.function || profile.functions[function].module == Some(code.module) {
                    *by_address.entry(address).or_default() += weight;
                }
            }
            HotCode { code, weight: by_address.values().copied().sum(), by_address }
        };
        let wanted = profile.machine_code.iter().filter(|code| self.is_wanted(profile.functions[code.function].file));
        let mut hot: Vec<_> = wanted.map(heat).filter(|hot| hot.weight.value > 0).collect();
        hot.sort_by_key(|hot| Reverse(hot.weight.value));
        hot
    }

    /// Says how much of the time in compiled code has no instructions to show.
    pub(super) fn missing_machine_code(&self, found: &[HotCode]) -> Option<String> {
        if found.is_empty() {
            return Some(
                "There is no machine code to show: a recording keeps only that of hot native functions.".into(),
            );
        }
        let is_compiled = |layer| !matches!(layer, Layer::Python | Layer::Kernel | Layer::Other | Layer::OffCpu);
        let compiled = self.tree.leaves().filter(|&(stack, _)| is_compiled(self.profile.leaf_layer(stack)));
        let compiled_ns: u64 = compiled.map(|(_, weight)| weight.value).sum();
        let missing_ns = compiled_ns.saturating_sub(found.iter().map(|hot| hot.weight.value).sum());
        let share = missing_ns as f64 / self.tree.whole.value as f64;
        (share >= 0.05 && self.options.sources.is_empty())
            .then(|| format!("{} of the time is in functions whose machine code the recording lacks.", percent(share)))
    }

    pub(super) fn write_instructions(&self, hot: &HotCode, style: &Style, out: &mut dyn Write) -> io::Result<()> {
        let (profile, code, whole) = (self.profile, hot.code, self.tree.whole);
        let (share, time) = (percent(hot.weight.share_of(whole)), duration(hot.weight.value));
        Text::strong(labels::function(&profile.functions[code.function]))
            .and(format!("  {share} ({time}) in its instructions"), Paint::Plain)
            .and(format!("  {}", profile.modules[code.module].name()), Paint::Faint)
            .write(style, out)?;
        let Some(architecture) = profile.architecture() else {
            let remark = "No instructions: these recordings are from different architectures. Read them one by one.";
            return Text::new(remark, Paint::Warning).write(style, out);
        };
        let Some(instructions) = arch::disassemble(architecture, code.address, &code.bytes) else {
            let remark = format!("No instructions: coresample cannot decode the architecture \"{architecture}\".");
            return Text::new(remark, Paint::Warning).write(style, out);
        };
        let weights: Vec<Weight> = instructions
            .iter()
            .map(|instruction| hot.by_address.range(instruction.bytes.clone()).map(|(_, &weight)| weight).sum())
            .collect();
        let is_hot =
            |&index: &usize| self.is_hot(Weight { value: weights[index].value * HOT_FACTOR, ..weights[index] });
        let hottest = (0..weights.len()).max_by_key(|&index| weights[index].value);
        let context = self.options.excerpts.map(|excerpts| excerpts.context.saturating_mul(INSTRUCTIONS_PER_LINE));
        let centres = (0..weights.len()).filter(|index| is_hot(index) || Some(*index) == hottest);

        let mut grid = Grid::new([Column::share("Self"), Column::figure("Address"), Column::code("Instruction")]);
        for (position, range) in
            surroundings(centres, context.unwrap_or(usize::MAX), weights.len()).into_iter().enumerate()
        {
            if position > 0 {
                grid.row([Text::default(), Text::faint("⋮")]);
            }
            let mut previous = None;
            for (instruction, &weight) in instructions[range.clone()].iter().zip(&weights[range]) {
                let line = line_at(code, instruction.bytes.start);
                if let Some((file, number)) = line.filter(|_| line != previous) {
                    grid.row([Text::default(), Text::default(), self.source_heading(code, file, number)]);
                }
                previous = line;
                let paint = if weight.value > 0 { Paint::Plain } else { Paint::Faint };
                let text =
                    Text::default().spaces(4).and(&instruction.text, paint).then(self.callee(code, instruction.target));
                grid.row([
                    cells::share(weight, &self.tree),
                    Text::faint(format!("{:x}", instruction.bytes.start)),
                    text,
                ]);
            }
        }
        grid.write(style, out)
    }

    fn source_heading(&self, code: &MachineCode, file: FileId, line: u32) -> Text {
        let Some(text) = self.sources.line(file, line) else { return Text::faint(self.labels.line(file, line)) };
        let paint = Paint::Layer(self.profile.functions[code.function].layer);
        Text::new(self.labels.line(file, line), paint).spaces(2).and(text.trim(), Paint::Strong)
    }

    /// The name of the function that starts at `target`, if the recording has its code.
    fn callee(&self, caller: &MachineCode, target: Option<u64>) -> Text {
        let mut known = self.profile.machine_code.iter();
        let callee = known.find(|code| code.module == caller.module && Some(code.address) == target);
        callee
            .map(|code| Text::default().spaces(2).then(cells::name(&self.profile.functions[code.function])))
            .unwrap_or_default()
    }
}

pub fn line_at(code: &MachineCode, address: u64) -> Option<(FileId, u32)> {
    let after = code.lines.partition_point(|line| u64::from(line.offset) <= address - code.address);
    let line = code.lines[..after].last()?;
    line.file.filter(|_| line.line > 0).map(|file| (file, line.line))
}
