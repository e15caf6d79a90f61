//! A layered layout in Sugiyama's steps: give each node a row, order the rows so that few edges cross, and then
//! place the nodes so that heavy edges run straight.
//!
//! Nodes take every second row. An edge has a slot of its own in each row that it passes, and its label goes in the
//! first of these, so that nothing is drawn over a node or a label.
//!
//! It is written here because users need not have Graphviz, and the `layout-rs` crate does clearly worse. On four real
//! call graphs of 61 nodes, its version 0.1.3 took four to six times the area, crossed more edges, led 5 to 14 edges
//! through nodes where this leads none, and took far longer.

mod order;
mod place;
mod rank;

const MARGIN: f32 = 20.0;
const LEAST_ROW_GAP: f32 = 16.0;
const MOST_ROW_GAP: f32 = 70.0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Point {
    pub x: f32,
    pub y: f32,
}

/// The room that something takes around its anchor.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub left: f32,
    pub right: f32,
    pub height: f32,
}

/// An edge between two different nodes.
pub struct Link {
    pub from: usize,
    pub to: usize,
    pub weight: f32,
    pub label: Extent,
}

/// Where a node or a passing edge is. The row may be taller than it.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub center: Point,
    pub row_height: f32,
}

pub struct Route {
    /// From top to bottom, the two nodes included. The second is the label's anchor.
    pub places: Vec<Place>,
    /// The edge closes a cycle, and so points up.
    pub upward: bool,
}

pub struct Layout {
    pub size: Point,
    pub nodes: Vec<Place>,
    pub routes: Vec<Route>,
}

#[derive(Default)]
struct Slot {
    row: usize,
    extent: Extent,
    /// The slots that it is joined to, and how strongly.
    above: Vec<(usize, f32)>,
    below: Vec<(usize, f32)>,
}

/// `links` come heaviest first. Nothing may link to the first node, which goes on top.
pub fn arrange(nodes: &[Extent], links: &[Link]) -> Layout {
    let ranks = rank::assign(nodes.len(), links);
    let mut slots: Vec<_> =
        nodes.iter().zip(&ranks).map(|(&extent, rank)| Slot { row: 2 * rank, extent, ..Slot::default() }).collect();
    let chains: Vec<_> = links.iter().map(|link| add_chain(&mut slots, link)).collect();
    let rows = order::rows(&slots);
    let xs = place::horizontally(&slots, &rows);

    let mut bands = Vec::new();
    let mut y = MARGIN;
    for row in &rows {
        let height = row.iter().map(|&slot| slots[slot].extent.height).fold(0.0, f32::max);
        bands.push((y + height / 2.0, height));
        // Edges that go far sideways get more room to do it in, or they would lie on each other.
        let runs = row.iter().flat_map(|&slot| slots[slot].below.iter().map(move |&(other, _)| (slot, other)));
        let longest_run = runs.map(|(slot, other)| (xs[slot] - xs[other]).abs()).fold(0.0, f32::max);
        y += height + (longest_run / 8.0).clamp(LEAST_ROW_GAP, MOST_ROW_GAP);
    }
    let left = slots.iter().zip(&xs).map(|(slot, x)| x - slot.extent.left).fold(f32::MAX, f32::min) - MARGIN;
    let right = slots.iter().zip(&xs).map(|(slot, x)| x + slot.extent.right).fold(f32::MIN, f32::max) + MARGIN;
    let place = |slot: usize| {
        let (y, row_height) = bands[slots[slot].row];
        Place { center: Point { x: xs[slot] - left, y }, row_height }
    };
    let route = |(chain, link): (Vec<usize>, &Link)| Route {
        upward: chain[0] != link.from,
        places: chain.into_iter().map(place).collect(),
    };
    Layout {
        size: Point { x: right - left, y: y - LEAST_ROW_GAP + MARGIN },
        nodes: (0..nodes.len()).map(place).collect(),
        routes: chains.into_iter().zip(links).map(route).collect(),
    }
}

/// Adds a slot in each row between a link's nodes, and returns all of its slots from the top.
fn add_chain(slots: &mut Vec<Slot>, link: &Link) -> Vec<usize> {
    let (top, bottom) =
        if slots[link.from].row < slots[link.to].row { (link.from, link.to) } else { (link.to, link.from) };
    let mut chain = vec![top];
    for row in slots[top].row + 1..slots[bottom].row {
        let extent = if chain.len() == 1 { link.label } else { Extent::default() };
        chain.push(slots.len());
        slots.push(Slot { row, extent, ..Slot::default() });
    }
    chain.push(bottom);
    for pair in chain.windows(2) {
        // A bend in the middle of an edge is uglier than one at its end.
        let weight = if pair[0] == top || pair[1] == bottom { link.weight } else { 4.0 * link.weight };
        slots[pair[0]].below.push((pair[1], weight));
        slots[pair[1]].above.push((pair[0], weight));
    }
    chain
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(48))]

        #[test]
        fn nothing_overlaps_in_any_graph(
            widths in prop::collection::vec(5f32..200.0, 2..14),
            pairs in prop::collection::vec((0usize..100, 0usize..100), 0..30),
        ) {
            let nodes: Vec<_> = widths.iter().map(|&half| Extent { left: half, right: half, height: half }).collect();
            let label = Extent { left: 2.0, right: 40.0, height: 10.0 };
            let links: Vec<_> = pairs
                .iter()
                .map(|(from, to)| Link { from: from % nodes.len(), to: 1 + to % (nodes.len() - 1), weight: 1.0, label })
                .filter(|link| link.from != link.to)
                .collect();
            let layout = arrange(&nodes, &links);

            let mut things: Vec<_> = layout.nodes.iter().map(|place| place.center).zip(nodes.clone()).collect();
            for (route, link) in layout.routes.iter().zip(&links) {
                let (first, last) = (route.places[0].center, route.places[route.places.len() - 1].center);
                let ends = (layout.nodes[link.from].center, layout.nodes[link.to].center);
                prop_assert_eq!(if route.upward { (last, first) } else { (first, last) }, ends);
                things.push((route.places[1].center, label));
                things.extend(route.places[2..route.places.len() - 1].iter().map(|at| (at.center, Extent::default())));
            }
            for (index, (a, a_extent)) in things.iter().enumerate() {
                prop_assert!(a.x > a_extent.left && a.x + a_extent.right < layout.size.x && a.y < layout.size.y);
                for (b, b_extent) in &things[..index] {
                    let beside =
                        b.x - a.x > a_extent.right + b_extent.left || a.x - b.x > b_extent.right + a_extent.left;
                    prop_assert!(beside || (a.y - b.y).abs() > (a_extent.height + b_extent.height) / 2.0);
                }
            }
        }
    }
}
