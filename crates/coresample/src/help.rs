//! The command line as `--help`, the manual and the completions describe it.

use clap::error::{ContextKind, ContextValue};
use clap::{Command, CommandFactory};

use crate::Arguments;

const OVERVIEW: &str = "Examples:
  coresample run script.py args       record a script, and print a summary
  coresample report --by line         the hottest lines of the newest recording
  coresample view                     explore it in the browser
  coresample export -o flames.svg     write it as a flame graph

`coresample COMMAND --help` tells more.";

pub fn commands() -> Command {
    Arguments::command().after_help(OVERVIEW)
}

/// Other profilers call their commands `record` and `dump`, or take the program without one.
pub fn with_tip(mut error: clap::Error) -> clap::Error {
    let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidSubcommand) else { return error };
    let tip = match word.as_str() {
        "record" => "to record a program: coresample run script.py".to_owned(),
        "dump" => "for the stacks of a running process: coresample stacks PID".to_owned(),
        _ if word.ends_with(".csprof") => format!("to read a recording: coresample report {word}"),
        _ if word.ends_with(".py") || ["python", "pypy"].iter().any(|name| word.contains(name)) => {
            format!("to record a program, put run before it: coresample run {word}")
        }
        _ => return error,
    };
    error.remove(ContextKind::SuggestedSubcommand);
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    error
}

/// The generators of completions would offer hidden commands too.
pub fn public_commands() -> Command {
    let all = commands();
    Command::new("coresample")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .after_help(OVERVIEW)
        .subcommand_required(true)
        .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()).cloned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_valid_examples() {
        for command in public_commands().get_subcommands() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let examples: Vec<_> = help.lines().filter(|line| line.starts_with("  coresample ")).collect();
            assert!(!examples.is_empty(), "{}", command.get_name());
            for example in examples.into_iter().filter(|example| !example.contains('$')) {
                let words = example.split_whitespace().take_while(|word| !["|", ">", "&&"].contains(word));
                assert!(commands().try_get_matches_from(words).is_ok(), "{example}");
            }
        }
    }
}
