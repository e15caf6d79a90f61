//! How far down each node goes: callers above callees, except where that would close a cycle.

use super::Link;

/// Linked nodes get different ranks.
pub fn assign(nodes: usize, links: &[Link]) -> Vec<usize> {
    let downward = break_cycles(nodes, links);
    let mut ranks = vec![0; nodes];
    while let Some(&(top, bottom)) = downward.iter().find(|&&(top, bottom)| ranks[bottom] <= ranks[top]) {
        ranks[bottom] = ranks[top] + 1;
    }

    // A node with more links below than above shortens the edges by sinking.
    let mut lowest_first: Vec<_> = (1..nodes).collect();
    lowest_first.sort_by_key(|&node| std::cmp::Reverse(ranks[node]));
    for node in lowest_first {
        let below: Vec<_> = downward.iter().filter(|pair| pair.0 == node).map(|pair| ranks[pair.1]).collect();
        if below.len() > downward.iter().filter(|pair| pair.1 == node).count() {
            ranks[node] = below.iter().min().map_or(ranks[node], |highest| highest - 1);
        }
    }
    ranks
}

/// Each link as (top, bottom). The link that first reaches a node from the root points down, and after those, the
/// heavier ones get their way.
fn break_cycles(nodes: usize, links: &[Link]) -> Vec<(usize, usize)> {
    let mut reaches: Vec<Vec<_>> = (0..nodes).map(|from| (0..nodes).map(|to| from == to).collect()).collect();
    let mut waiting: Vec<_> = links.iter().collect();
    let mut downward = Vec::new();
    while !waiting.is_empty() {
        let next = waiting.iter().position(|link| reaches[0][link.from] && !reaches[0][link.to]);
        let &Link { from, to, .. } = waiting.remove(next.unwrap_or(0));
        let (top, bottom) = if reaches[to][from] { (to, from) } else { (from, to) };
        let beyond = reaches[bottom].clone();
        for row in reaches.iter_mut().filter(|row| row[top]) {
            row.iter_mut().zip(&beyond).for_each(|(reached, &now)| *reached |= now);
        }
        downward.push((top, bottom));
    }
    downward
}
