//! The program that the user asks to run, as a command that is known to be able to start.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use capture::launch;
use walk::loadable::Obstacle;

use crate::recorder::sampling::EngineChoice;

#[derive(clap::Args)]
pub struct Program {
    /// A script, `-m MODULE`, `-c CODE` or a command. All that follows is the program's
    // As options of their own, `-m` and `-c` would let ours be read after `-mMODULE`.
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

impl Program {
    pub fn command(self, chosen: Option<OsString>) -> Result<Vec<OsString>> {
        let words = self.words;
        let first = Path::new(words.first().context("name a script or a command to run")?);
        let is_for_python = match first.as_os_str().as_encoded_bytes() {
            b"-m" | b"-c" if words.len() == 1 => bail!("{} needs a value, as it does for python", first.display()),
            [b'-', b'm' | b'c', ..] => true,
            [b'-', ..] => bail!("there is no option {}; `coresample run --help` lists them", first.display()),
            _ => is_script(first)?,
        };
        let command = if is_for_python { [python(chosen)?].into_iter().chain(words).collect() } else { words };

        if launch::find_program(&command[0]).is_none() {
            bail!("cannot find the command {}; check the name, or give its path", command[0].display());
        }
        Ok(command)
    }
}

/// Whether the program is to be sampled without the agent. Fails if it cannot be sampled as asked.
pub fn needs_ptrace(name: &OsStr, engine: EngineChoice) -> Result<bool> {
    let obstacle = launch::find_program(name).and_then(|executable| launch::obstacle(&executable));
    let Some(obstacle) = obstacle else { return Ok(engine == EngineChoice::Ptrace) };
    // The others would lose their rights or their leak check if they were traced, or cannot be unwound.
    let advice = match (obstacle, engine) {
        (Obstacle::Static | Obstacle::OtherLibc, EngineChoice::Auto | EngineChoice::Ptrace) => return Ok(true),
        (Obstacle::Sanitizer, EngineChoice::Ptrace) => return Ok(true),
        (Obstacle::Static | Obstacle::OtherLibc, _) => "use --engine ptrace",
        (Obstacle::Sanitizer, _) => "use an ordinary build, or --engine ptrace with ASAN_OPTIONS=detect_leaks=0",
        _ => "run the Python program that it starts directly, or use an ordinary build",
    };
    bail!("cannot profile {}: it is {}, and so cannot load the agent; {advice}", name.display(), obstacle.description())
}

/// Fails for a script that cannot be read.
fn is_script(path: &Path) -> Result<bool> {
    if !path.extension().is_some_and(|ending| ["py", "pyw", "pyc", "pyz"].iter().any(|&known| ending == known)) {
        return Ok(
            path.join("__main__.py").is_file() && launch::find_program(path.as_os_str()).is_none_or(|p| p.is_dir())
        );
    }
    // Packages install commands such as `mpirun.py` too.
    if !path.exists() && launch::find_program(path.as_os_str()).is_some() {
        return Ok(false);
    }
    match path.metadata().and_then(|file| if file.is_file() { File::open(path).map(drop) } else { Ok(()) }) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("cannot find the script {}; check its path", path.display())
        }
        Err(error) => bail!("cannot read the script {}: {}; check its path", path.display(), error.kind()),
    }
}

/// The chosen one, or else the active environment's.
pub fn python(chosen: Option<OsString>) -> Result<OsString> {
    let in_environment =
        env::var_os("VIRTUAL_ENV").map(|root| Path::new(&root).join("bin/python")).filter(|path| path.exists());
    let on_path = || ["python", "python3"].into_iter().find(|name| launch::find_program(OsStr::new(name)).is_some());
    chosen.or(in_environment.map(PathBuf::into_os_string)).or_else(|| on_path().map(OsString::from)).context(
        "found no python on PATH; activate an environment, or name one: coresample run -- /path/to/python script.py",
    )
}
