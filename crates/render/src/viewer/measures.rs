//! The clocks and metrics between which the page can switch, and the time that it sets aside as idle.

use profile::{Activity, Clock, Metric, Profile, Run, Sample, StackId, TrackId};
use rustc_hash::FxHashSet;
use serde::Serialize;

use super::METRICS;
use crate::{captions, summary};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Measure {
    /// As `--clock` or `--metric` takes it.
    name: &'static str,
    caption: &'static str,
    unit: &'static str,
    is_heap: bool,
    has_waits: bool,
    /// Which of the page's metrics has its samples. CPU time is wall time without the waits.
    pub series: usize,
    /// The notes that call for action while it is on show.
    pub warnings: Vec<String>,
}

/// The metrics whose samples the page holds, and what it makes of them.
pub fn of(profile: &Profile) -> (Vec<Metric>, Vec<Measure>) {
    let widest = profile.clock();
    let is_held = |&metric: &Metric| match metric {
        Metric::Time => true,
        Metric::ThreadTime => widest == Clock::Async,
        _ => profile.has_allocations(),
    };
    let metrics: Vec<_> = METRICS.iter().copied().filter(is_held).collect();
    let mut measures = Vec::new();
    for (series, &metric) in metrics.iter().enumerate() {
        let clocks: &[Clock] = match (metric, widest) {
            (Metric::Time, Clock::Async) => &[Clock::Async],
            (Metric::Time, Clock::Wall) | (Metric::ThreadTime, _) => &[Clock::Wall, Clock::Cpu],
            _ => &[Clock::Cpu],
        };
        let is_time = matches!(metric, Metric::Time | Metric::ThreadTime);
        measures.extend(clocks.iter().map(|&clock| Measure {
            name: if is_time { clock.name() } else { metric.name() },
            caption: captions::measure_of(if is_time { Metric::Time } else { metric }, clock),
            unit: metric.unit().symbol(),
            is_heap: metric.is_heap(),
            has_waits: clock != Clock::Cpu,
            series,
            warnings: Vec::new(),
        }));
    }
    (metrics, measures)
}

/// The samples that the terminal's summary leaves out, in each of the clocks.
pub struct Idle(FxHashSet<(Metric, TrackId, StackId, Activity)>);

impl Idle {
    pub fn of(profile: &Profile) -> Self {
        let key = |metric, sample: &Sample| (metric, sample.track, sample.stack, sample.activity);
        let mut idle = FxHashSet::default();
        for (metric, clock) in [(Metric::Time, profile.clock()), (Metric::ThreadTime, Clock::Wall)] {
            if clock == Clock::Cpu || profile.samples_of(metric).next().is_none() {
                continue;
            }
            let mut view = profile.clone().into_metric(metric);
            view.metric = Metric::Time;
            view.samples.iter_mut().for_each(|sample| sample.metric = Metric::Time);
            view.runs = view.runs.map(|run| Run { clock, ..run.clone() });
            if let Some((active, _)) = summary::without_idle(&view) {
                idle.extend(view.samples.iter().map(|sample| key(metric, sample)));
                active.samples.iter().for_each(|sample| _ = idle.remove(&key(metric, sample)));
            }
        }
        Self(idle)
    }

    pub fn has(&self, sample: &Sample) -> bool {
        self.0.contains(&(sample.metric, sample.track, sample.stack, sample.activity))
    }
}
