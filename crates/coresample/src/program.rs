//! The program that the user asks to run, as a command that is known to be able to start.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use capture::launch;
use walk::loadable::Obstacle;

use crate::recording::sampling::EngineChoice;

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
    const OTHER_BUILD: &str = "run the Python program that it starts directly, or use an ordinary build";
    let obstacle = launch::find_program(name).and_then(|executable| launch::obstacle(&executable));
    let Some(obstacle) = obstacle else { return Ok(engine == EngineChoice::Ptrace) };
    // The others would lose their rights or their leak check if they were traced, or cannot be unwound.
    let (description, advice) = match (obstacle, engine) {
        (Obstacle::Static | Obstacle::OtherLibc | Obstacle::OldGlibc, EngineChoice::Auto | EngineChoice::Ptrace)
        | (Obstacle::Sanitizer, EngineChoice::Ptrace) => return Ok(true),
        (Obstacle::FileCapability, EngineChoice::Ptrace) => {
            bail!(
                "cannot trace {}: it would lose its file capability; run a copy, or profile it as root",
                name.display()
            )
        }
        (Obstacle::FileCapability, _) => {
            let _ = writeln!(
                io::stderr(),
                "coresample: warning: {} has a file capability, so the loader will keep the agent out; \
                 run a copy, or profile it as root",
                name.display()
            );
            return Ok(false);
        }
        (Obstacle::Static, _) => ("statically linked", "use --engine ptrace"),
        (Obstacle::OtherLibc, _) => ("built for a C library other than glibc", "use --engine ptrace"),
        (Obstacle::OldGlibc, _) => ("run with an older glibc than this build of coresample", "use --engine ptrace"),
        (Obstacle::Sanitizer, _) => {
            ("built with a sanitizer", "use an ordinary build, or --engine ptrace with ASAN_OPTIONS=detect_leaks=0")
        }
        (Obstacle::OtherAbi, _) => ("built for another architecture", OTHER_BUILD),
        _ => ("set-user-ID or set-group-ID", OTHER_BUILD),
    };
    bail!("cannot profile {}: it is {description}, and so cannot load the agent; {advice}", name.display())
}

/// Fails for a script that cannot be read.
fn is_script(path: &Path) -> Result<bool> {
    if !path
        .extension()
        .is_some_and(|ending| ["py", "pyw", "pyc", "pyz", "pyzw", "zip"].iter().any(|&known| ending == known))
    {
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
