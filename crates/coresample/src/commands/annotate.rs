//! `coresample annotate`

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use profile::Profile;
use profile::filter::Pattern;
use profile::recording::Detail;
use render::annotate::mirror::{self, Listing, SIGNATURE};
use render::annotate::{self, Excerpts, Options};
use render::figures::counted;

use crate::input::Input;
use crate::terminal;
use crate::values::share;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
                        coresample annotate\n  \
                        coresample annotate --focus solve --asm\n  \
                        coresample annotate --output-dir annotated")]
pub struct Annotate {
    /// Show only these source files
    #[arg(long, value_name = "PATTERN")]
    source: Vec<Pattern>,

    /// Also show the instructions of hot functions, between their source lines
    #[arg(long)]
    asm: bool,

    /// Write every sampled file whole into this folder, under its own path
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,

    /// Show the lines that have at least this much of the time
    #[arg(long, value_name = "PERCENT", value_parser = share, default_value = "0.5", conflicts_with_all = ["all", "output_dir"])]
    min_percent: f64,

    /// Show this many lines before and after each of them
    #[arg(short = 'C', long, value_name = "LINES", default_value_t = 2, conflicts_with_all = ["all", "output_dir"])]
    context: usize,

    /// Show every sampled file whole
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    input: Input,
}

impl Annotate {
    pub fn execute(self) -> Result<ExitCode> {
        let is_source = |file: &&PathBuf| file.extension().is_some_and(|ending| ending == "py" || ending == "pyx");
        if let Some(file) = self.input.files.iter().find(is_source) {
            bail!("{0} is not a recording; to see only that file, give --source {0}", file.display());
        }
        let profile = self.input.load(Detail::Totals, annotate::METRICS)?;
        let is_idle = |pattern: &&Pattern| !profile.files.rows().iter().any(|file| pattern.matches_file(file));
        if let Some(pattern) = self.source.iter().find(is_idle) {
            bail!("no sampled source file matches {pattern}; `coresample report --by line` shows the hot ones");
        }
        let excerpts = Excerpts { least_share: self.min_percent, context: self.context };
        let is_whole = self.all || self.output_dir.is_some();
        let options = Options { sources: self.source, excerpts: (!is_whole).then_some(excerpts), asm: self.asm };
        let mut out = BufWriter::new(io::stdout().lock());
        match &self.output_dir {
            Some(folder) => write_tree(&profile, &options, folder, &mut out)?,
            None => annotate::write(&profile, &options, &terminal::for_stdout(), &mut out)?,
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

fn write_tree(profile: &Profile, options: &Options, folder: &Path, out: &mut dyn Write) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
    let listings = mirror::listings(profile, options)?;
    for listing in &listings {
        let path = folder.join(&listing.path);
        write_inside(folder, listing).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(writeln!(out, "Wrote {} under {}", counted(listings.len() as u64, "annotated file"), folder.display())?)
}

/// Follows no link, and replaces nothing but an earlier listing: the folder may hold the sources themselves.
fn write_inside(folder: &Path, listing: &Listing) -> Result<()> {
    let mut path = folder.to_owned();
    for name in listing.path.parent().into_iter().flatten() {
        path.push(name);
        match fs::create_dir(&path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
            _ if fs::symlink_metadata(&path)?.is_dir() => {}
            _ => bail!("{} is a link or a file; choose an empty folder", path.display()),
        }
    }
    let path = folder.join(&listing.path);
    if let Ok(metadata) = fs::symlink_metadata(&path) {
        if !metadata.is_file() || !is_listing(&path)? {
            bail!("something else has that name; choose an empty folder");
        }
        fs::remove_file(&path)?;
    }
    Ok(File::create_new(&path)?.write_all(&listing.text)?)
}

fn is_listing(path: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(SIGNATURE.len() as u64).read_to_end(&mut start)?;
    Ok(start == SIGNATURE.as_bytes())
}
