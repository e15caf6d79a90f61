//! `coresample view`

use std::env;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::export::{self, Format};
use crate::input::Input;

/// A browser that has not failed by now is taken to be showing the page.
const STARTUP: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
                        coresample view\n  \
                        coresample view run.csprof -o profile.html")]
pub struct View {
    #[command(flatten)]
    input: Input,

    /// Keep the page in this file [default: a temporary one that only you can read]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
}

impl View {
    pub fn execute(self) -> Result<ExitCode> {
        let page = match &self.output {
            Some(page) => export::to_file(&self.input, Format::Html, page).map(|()| page.clone())?,
            None => self.write_private_page()?,
        };
        let page = path::absolute(page)?;
        let shown = page.display();
        if browsers().iter().any(|browser| opens(browser, &page)) {
            writeln!(io::stderr(), "Opened {shown}")?;
        } else {
            writeln!(io::stderr(), "No browser could be opened. The page is {shown}")?;
            writeln!(io::stderr(), "It needs no other file: copy it to any machine, or set BROWSER and try again.")?;
        }
        Ok(ExitCode::SUCCESS)
    }

    /// The page holds source code, and must outlive us for the browser to read it.
    fn write_private_page(&self) -> Result<PathBuf> {
        let folder =
            tempfile::Builder::new().prefix("coresample-").permissions(Permissions::from_mode(0o700)).tempdir();
        let folder = folder.context("cannot make a temporary folder; set TMPDIR, or name the page with -o")?;
        export::to_file(&self.input, Format::Html, &folder.path().join("profile.html"))?;
        Ok(folder.keep().join("profile.html"))
    }
}

/// The commands to try. Without a display, `xdg-open` would fall back on a text browser, which cannot run the page.
fn browsers() -> Vec<String> {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let chosen = env::var("BROWSER").unwrap_or_default();
    let desktop = (is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")).then_some("xdg-open");
    let windows = is_set("WSL_DISTRO_NAME").then_some("wslview");
    chosen.split(':').chain(windows).chain(desktop).map(str::to_owned).collect()
}

/// By the convention of `BROWSER`, a command may have arguments, among which `%s` stands for the page.
fn opens(browser: &str, page: &Path) -> bool {
    let words: Vec<_> = if Path::new(browser).is_file() { vec![browser] } else { browser.split_whitespace().collect() };
    let Some((program, arguments)) = words.split_first() else { return false };
    let mut command = Command::new(program);
    command.args(arguments.iter().map(|&word| if word == "%s" { page.as_os_str() } else { word.as_ref() }));
    command.args((!arguments.contains(&"%s")).then_some(page));
    // In a group of its own, the browser does not get this terminal's Ctrl-C.
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    let Ok(mut child) = command.spawn() else { return false };
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(child.wait().is_ok_and(|status| status.success())));
    receiver.recv_timeout(STARTUP).unwrap_or(true)
}
