//! The agent's file, and the cache that lives beside it.

use std::path::PathBuf;

use anyhow::Result;
use capture::agent_file::{self, Exports};
use capture::{Session, Settings};

use crate::recording::sections;

/// Returns the agent's path. Decompressed debug information is kept beside it from now on.
pub fn install() -> Result<PathBuf> {
    let agent = agent_file::install()?;
    sections::keep_beside(&agent);
    Ok(agent)
}

/// A session with these settings, and the agent that suits it.
pub fn prepare(settings: &Settings) -> Result<(Session, PathBuf)> {
    let (session, mut agent) = (Session::create(settings.rate)?, install()?);
    session.set_paused(settings.schedule.begins_paused());
    if let Some(interval) = settings.allocation_interval {
        session.sample_allocations(interval);
        agent = agent_file::install_with(Exports::for_sampling_allocations())?;
    }
    Ok((session, agent))
}
