//! The programs that ran without an agent, as the agents have counted them.

use std::sync::atomic::Ordering::Relaxed;

use profile::{Barrier, Loss, LossCause};
use protocol::session::{Header, Obstacle};

use super::Context;
use crate::agent_file;

pub fn report(header: &Header, context: &mut Context) {
    let met = Obstacle::ALL.into_iter().zip(&header.unsampled).filter(|(_, tally)| tally.count.load(Relaxed) > 0);
    for (obstacle, tally) in met {
        let first = String::from_utf8_lossy(&tally.first_name().collect::<Vec<_>>()).into_owned();
        let (count, cause) = (tally.count.load(Relaxed), &mut context.accounting.remaining_cause);
        match barrier(obstacle) {
            Some(barrier) => {
                context.outcome.losses.push(Loss::Programs { count, first, barrier });
                *cause = LossCause::UnsampledChildren;
            }
            None => *cause = LossCause::OwnCommands.min(*cause),
        }
    }
}

/// Nothing for our own commands, which are left out on purpose.
pub fn barrier(obstacle: Obstacle) -> Option<Barrier> {
    let folder = || agent_file::folder().unwrap_or_default().to_string_lossy().into_owned();
    Some(match obstacle {
        Obstacle::Static => Barrier::Static,
        Obstacle::OtherAbi => Barrier::OtherAbi,
        Obstacle::OtherLibc => Barrier::OtherLibc,
        Obstacle::OldGlibc => Barrier::OldGlibc { needed_minor: agent_file::needs().glibc_minor },
        Obstacle::Sanitizer => Barrier::Sanitizer,
        Obstacle::SetUid => Barrier::SetUid,
        Obstacle::FileCapability => Barrier::FileCapability,
        Obstacle::OtherUser => Barrier::OtherUser,
        Obstacle::AgentHidden => Barrier::AgentHidden { folder: folder() },
        Obstacle::NoConnection => Barrier::NoConnection { folder: folder() },
        Obstacle::Filtered => Barrier::Filtered,
        Obstacle::NoSlot => Barrier::NoSlot,
        Obstacle::OtherRecording => Barrier::OtherRecording,
        Obstacle::OwnCommand => return None,
    })
}
