//! Finding who awaits a task, through the futures that the two have in common.

use std::collections::BTreeSet;

use runtimes::asyncio::Task;

use super::task::Id;

#[derive(Default)]
pub struct Awaiters {
    /// Each future with the tasks that await it, and with those whose end leads to it.
    awaiting: BTreeSet<(u64, Id)>,
    settling: BTreeSet<(u64, Id)>,
}

impl Awaiters {
    /// Those of the nearest future first, and of these the oldest.
    pub fn of(&self, settles: &[u64]) -> impl Iterator<Item = Id> {
        settles.iter().flat_map(|&future| tasks_at(&self.awaiting, future))
    }

    /// Returns the task, and those that it has begun or ceased to await.
    pub fn replace(&mut self, id: Id, old: &Task, new: &Task) -> Vec<Id> {
        let mut affected = vec![id];
        if old.settles != new.settles {
            old.settles.iter().for_each(|&future| _ = self.settling.remove(&(future, id)));
            self.settling.extend(new.settles.iter().map(|&future| (future, id)));
        }
        if old.awaits != new.awaits {
            old.awaits.iter().for_each(|&future| _ = self.awaiting.remove(&(future, id)));
            self.awaiting.extend(new.awaits.map(|future| (future, id)));
            affected
                .extend(old.awaits.into_iter().chain(new.awaits).flat_map(|future| tasks_at(&self.settling, future)));
        }
        affected
    }
}

fn tasks_at(pairs: &BTreeSet<(u64, Id)>, future: u64) -> impl Iterator<Item = Id> {
    pairs.range((future, Id::MIN)..=(future, Id::MAX)).map(|&(_, id)| id)
}
