//! `coresample report`

use std::io::{self, BufWriter, Write};
use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::{Result, bail};
use profile::recording::Detail;
use profile::{Clock, Direction, Metric};
use render::report::{self, By, Options, Shape, Sort};

use crate::input::Input;
use crate::terminal;
use crate::values::{named, share};

const ROWS: usize = 40;
const CALL_GRAPH_FUNCTIONS: usize = 20;
const CALLER_LEVELS: usize = 8;
const TREE_SHARE: f64 = 0.01;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
                        coresample report\n  \
                        coresample report --by line --fold-libraries\n  \
                        coresample report --tree --focus solve run.csprof")]
pub struct Report {
    /// What each row stands for [default: function]
    #[arg(long, value_parser = named(By::NAMED), conflicts_with_all = ["tree", "bottom_up", "callgraph"])]
    by: Option<By>,

    /// Show the call tree, from the roots down
    #[arg(long)]
    tree: bool,

    /// Show the call tree from the leaves up: who calls the hottest functions
    #[arg(long)]
    bottom_up: bool,

    /// Show each function between its callers and its callees
    #[arg(long, conflicts_with_all = ["tree", "bottom_up"])]
    callgraph: bool,

    /// Show each function's minimum, mean and maximum time over the ranks of a parallel job
    #[arg(long, conflicts_with_all = ["by", "tree", "bottom_up", "callgraph", "summary"])]
    imbalance: bool,

    /// Write JSON, with every row of a table or call graph
    #[arg(long)]
    json: bool,

    /// Show the summary that `run` prints
    #[arg(long, conflicts_with_all = ["by", "tree", "bottom_up", "callgraph", "json"])]
    summary: bool,

    /// The time by which rows are ordered [default: self]
    #[arg(long, value_parser = named(Sort::NAMED), conflicts_with_all = ["tree", "bottom_up"])]
    sort: Option<Sort>,

    /// Show at most this many rows [default: 40, or 20 in a call graph]
    #[arg(short = 'n', long, value_name = "ROWS", conflicts_with_all = ["tree", "bottom_up"])]
    limit: Option<NonZeroUsize>,

    /// Leave out rows with less of the time [default: 1 in trees and call graphs]
    #[arg(long, value_name = "PERCENT", value_parser = share)]
    min_percent: Option<f64>,

    /// Show at most this many levels of a tree [default: all, or 8 from the leaves up]
    #[arg(long, value_name = "LEVELS")]
    depth: Option<NonZeroUsize>,

    /// Show every row
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    input: Input,
}

impl Report {
    pub fn execute(self) -> Result<ExitCode> {
        let detail = match self.by {
            Some(By::Region) => Detail::Samples,
            Some(By::Line | By::Operation) => Detail::Causes,
            _ if self.summary => Detail::Outline,
            _ => Detail::Stacks,
        };
        let mut profile =
            self.input.load(detail, if self.summary { render::summary::METRICS } else { &[Metric::Stall] })?;
        // A library's allocator is no line that anyone could change.
        if self.by == Some(By::Line) && profile.metric.is_heap() {
            profile = profile::filter::with_lines(profile);
        }
        if self.by == Some(By::Region) && profile.marks.iter().all(|mark| mark.kind.region().is_none()) {
            bail!("no samples lie in a region; a program marks one with `coresample.region(NAME)`");
        }
        if self.by == Some(By::Task) && (profile.clock() != Clock::Async || profile.metric != Metric::Time) {
            bail!(
                "no sampled task is in this view; record an asyncio program with `--clock async`, and report its time"
            );
        }
        if self.by == Some(By::Task) && profile.pooled.is_some() {
            bail!("these recordings have too many tasks to tell apart; report on fewer of them");
        }
        if (self.imbalance || self.by == Some(By::Rank))
            && profile.processes.iter().all(|(id, _)| profile.rank_of(id).is_none())
        {
            bail!("no sampled process has a rank, which mpirun, srun and their kin give; try --by process");
        }
        let (style, mut out) = (terminal::for_stdout(), BufWriter::new(io::stdout().lock()));
        if self.summary {
            render::summary::write(&profile, &style, &mut out)?;
        } else if self.json {
            report::json::write(&profile, &self.options(), &mut out)?;
        } else {
            report::write(&profile, &self.options(), &style, &mut out)?;
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }

    fn options(&self) -> Options {
        let (shape, least_share, limit, depth) = match self {
            Self { bottom_up: true, .. } => (Shape::Tree(Direction::BottomUp), TREE_SHARE, None, Some(CALLER_LEVELS)),
            Self { tree: true, .. } => (Shape::Tree(Direction::TopDown), TREE_SHARE, None, None),
            Self { callgraph: true, .. } => (Shape::CallGraph, TREE_SHARE, Some(CALL_GRAPH_FUNCTIONS), None),
            Self { imbalance: true, .. } => (Shape::Imbalance, 0.0, Some(ROWS), None),
            _ => (Shape::Flat, 0.0, Some(ROWS), None),
        };
        let is_pruned = !self.all && (!self.json || matches!(shape, Shape::Tree(_)));
        Options {
            shape,
            by: self.by.unwrap_or_default(),
            sort: self.sort.unwrap_or_default(),
            least_share: self.min_percent.unwrap_or(if is_pruned { least_share } else { 0.0 }),
            limit: self.limit.map(usize::from).or(limit.filter(|_| is_pruned)),
            depth: self.depth.map(usize::from).or(depth.filter(|_| is_pruned)),
        }
    }
}
