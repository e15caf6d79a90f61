//! The export formats, and the file names that stand for them.

use std::io::{self, Write};
use std::path::Path;

use profile::recording::Detail;
use profile::{Metric, Profile};
use render::export::{callgraph, callgrind, firefox, flamegraph, folded, pprof, speedscope};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Folded stacks, as text (.folded)
    Folded,
    /// For KCachegrind (.callgrind, callgrind.out.*)
    Callgrind,
    /// For pprof (.pprof, .pb.gz)
    Pprof,
    /// For speedscope (.speedscope.json)
    Speedscope,
    /// For the Firefox Profiler (.firefox.json)
    Firefox,
    /// An interactive flame graph (.svg)
    Flamegraph,
    /// The call graph, for Graphviz (.dot, .gv)
    Dot,
    /// The call graph, as SVG
    Svg,
    /// The call graph, as PDF (.pdf)
    Pdf,
    /// The viewer, as one page (.html)
    Html,
}

const ENDINGS: [(&str, Format); 15] = [
    (".folded", Format::Folded),
    (".collapsed", Format::Folded),
    (".callgrind", Format::Callgrind),
    (".pprof", Format::Pprof),
    (".pprof.gz", Format::Pprof),
    (".pb.gz", Format::Pprof),
    (".speedscope", Format::Speedscope),
    (".speedscope.json", Format::Speedscope),
    (".firefox.json", Format::Firefox),
    (".svg", Format::Flamegraph),
    (".dot", Format::Dot),
    (".gv", Format::Dot),
    (".pdf", Format::Pdf),
    (".html", Format::Html),
    (".htm", Format::Html),
];

impl Format {
    /// The format that a file's name stands for, if it is a telling one.
    pub fn from_path(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let by_ending = Self::by_ending(path).map(|(_, format)| format);
        let is_recording = name.ends_with(".csprof") || name.ends_with(".data");
        by_ending.or((name.starts_with("callgrind.out") && !is_recording).then_some(Self::Callgrind))
    }

    /// The part of a name that tells its format.
    pub fn ending_of(path: &Path) -> Option<&'static str> {
        Self::by_ending(path).map(|(ending, _)| ending)
    }

    fn by_ending(path: &Path) -> Option<(&'static str, Self)> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        ENDINGS.into_iter().find(|(ending, _)| name.ends_with(ending))
    }

    /// Only formats with a time axis need every sample in memory.
    pub fn detail(self) -> Detail {
        if matches!(self, Self::Speedscope | Self::Firefox | Self::Html) { Detail::Samples } else { Detail::Stacks }
    }

    /// The metrics that the format has beside the chosen one.
    pub fn metrics(self, chosen: Metric) -> Vec<Metric> {
        match self {
            Self::Html => render::viewer::METRICS.to_vec(),
            Self::Pprof => pprof::metrics(chosen),
            _ => Vec::new(),
        }
    }

    pub fn is_binary(self) -> bool {
        matches!(self, Self::Pprof | Self::Pdf)
    }

    pub fn write(self, profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
        let write = match self {
            Self::Folded => folded::write,
            Self::Callgrind => callgrind::write,
            Self::Pprof => pprof::write,
            Self::Speedscope => speedscope::write,
            Self::Firefox => firefox::write,
            Self::Flamegraph => flamegraph::write,
            Self::Dot => callgraph::dot::write,
            Self::Svg => callgraph::svg::write,
            Self::Pdf => callgraph::pdf::write,
            Self::Html => render::viewer::write,
        };
        write(profile, out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_telling_names_are_formats() {
        let format = |name| Format::from_path(Path::new(name));
        assert_eq!(format("out/x.SVG"), Some(Format::Flamegraph));
        assert_eq!(format("x.speedscope.json"), Some(Format::Speedscope));
        assert_eq!(format("callgrind.out.41"), Some(Format::Callgrind));
        assert_eq!(format("callgrind.out.pdf"), Some(Format::Pdf));
        for name in ["x.csprof", "x.data", "x.json", "svg", "x.html/y", "callgrind.out.csprof", ""] {
            assert_eq!(format(name), None, "{name}");
        }
    }
}
