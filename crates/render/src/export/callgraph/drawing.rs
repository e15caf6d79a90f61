//! The laid-out graph as plain shapes, which SVG and PDF then only have to spell. Units are points, and y grows down.

use super::graph::{DETAIL_FONT_SIZE, Edge, Graph, Node};
use super::helvetica;
pub use super::layout::Point;
use super::layout::{self, Extent, Link, Place, Route};
use crate::export::palette::{self, Color};

const PADDING: f32 = 9.0;
const LINE_SPACING: f32 = 1.25;
const CORNER: f32 = 7.0;
const LOOP_REACH: f32 = 30.0;
const PORT_SPACING: f32 = 14.0;
/// Less than the gap that the layout leaves beside an edge.
const MOST_LEAN: f32 = 10.0;
pub const DASHES: [f32; 2] = [6.0, 4.0];

pub struct Drawing {
    pub size: Point,
    pub figures: Vec<Figure>,
}

/// A node or an edge.
pub struct Figure {
    pub class: &'static str,
    pub tooltip: String,
    pub paths: Vec<Path>,
    pub texts: Vec<Text>,
}

pub struct Path {
    /// A start, and then three points for each cubic Bézier curve.
    pub points: Vec<Point>,
    /// A filled path is closed.
    pub fill: Option<Color>,
    pub stroke: Color,
    pub width: f32,
    pub dashed: bool,
}

pub struct Text {
    pub content: String,
    /// The middle of the baseline.
    pub at: Point,
    pub size: f32,
    pub color: Color,
}

/// How wide a text is at a font size.
pub type Measure = fn(&str, f32) -> f32;

impl Drawing {
    pub fn new(graph: &Graph, measure: Measure) -> Self {
        let (loops, edges): (Vec<_>, Vec<_>) = graph.edges.iter().partition(|edge| edge.from == edge.to);
        let mut extents: Vec<_> = graph.nodes.iter().map(|node| node_extent(node, measure)).collect();
        loops.iter().for_each(|edge| extents[edge.from].right += LOOP_REACH + label_extent(edge).right);
        let link = |edge: &&Edge| Link {
            from: edge.from,
            to: edge.to,
            weight: 1.0 + 8.0 * edge.fraction,
            label: label_extent(edge),
        };
        let layout = layout::arrange(&extents, &edges.iter().map(link).collect::<Vec<_>>());

        let mut figures = Vec::new();
        let ports = ports(&edges, &layout.routes, &extents);
        for ((edge, route), ports) in edges.iter().zip(&layout.routes).zip(ports) {
            figures.push(edge_figure(graph, edge, route_points(route, ports, edge), route.places[1].center));
        }
        for edge in loops {
            let center = layout.nodes[edge.from].center;
            let at = |x, y| Point { x: center.x + extents[edge.from].left + x, y: center.y + y };
            let tip = arrow_length(edge);
            let mut points =
                vec![at(0.0, -10.0), at(LOOP_REACH + 6.0, -14.0), at(LOOP_REACH + 6.0, 10.0), at(tip, 10.0)];
            points.push(at(0.0, 10.0));
            figures.push(edge_figure(graph, edge, points, at(LOOP_REACH, 0.0)));
        }
        for ((node, place), extent) in graph.nodes.iter().zip(&layout.nodes).zip(extents) {
            figures.push(node_figure(node, place.center, extent));
        }
        Self { size: layout.size, figures }
    }
}

fn lines(node: &Node) -> impl Iterator<Item = (&String, f32)> {
    std::iter::once((&node.name, node.font_size)).chain(node.details.iter().map(|line| (line, DETAIL_FONT_SIZE)))
}

fn node_extent(node: &Node, measure: Measure) -> Extent {
    let half = lines(node).map(|(line, size)| measure(line, size)).fold(0.0, f32::max) / 2.0 + PADDING;
    Extent {
        left: half,
        right: half,
        height: lines(node).map(|(_, size)| size * LINE_SPACING).sum::<f32>() + 1.5 * PADDING,
    }
}

fn node_figure(node: &Node, center: Point, extent: Extent) -> Figure {
    let (half_width, half_height) = (extent.left, extent.height / 2.0);
    let mut points = Vec::new();
    for (x, y) in [(1.0, -1.0), (1.0, 1.0), (-1.0, 1.0), (-1.0, -1.0)] {
        let inset = |dx, dy| Point { x: center.x + x * (half_width - dx), y: center.y + y * (half_height - dy) };
        let mut corner = [inset(CORNER, 0.0), inset(CORNER / 2.0, 0.0), inset(0.0, CORNER / 2.0), inset(0.0, CORNER)];
        if x * y > 0.0 {
            corner.reverse();
        }
        straight_to(&mut points, corner[0]);
        points.extend(&corner[1..]);
    }

    let mut top = center.y - half_height + 0.75 * PADDING;
    let texts = lines(node).map(|(line, size)| {
        let at = Point { x: center.x, y: top + 0.95 * size };
        top += size * LINE_SPACING;
        Text { content: line.clone(), at, size, color: palette::INK }
    });
    let outline = Path { points, fill: Some(node.fill), stroke: node.border, width: 1.0, dashed: false };
    Figure { class: "node", tooltip: node.tooltip.clone(), paths: vec![outline], texts: texts.collect() }
}

fn label_extent(edge: &Edge) -> Extent {
    let half = edge.width() / 2.0;
    Extent { left: half, right: half + 4.0 + helvetica::width(&edge.label, DETAIL_FONT_SIZE), height: DETAIL_FONT_SIZE }
}

fn arrow_length(edge: &Edge) -> f32 {
    6.0 + edge.width()
}

/// Where each edge meets its upper and its lower node. The edges on one side of a node are spread along it.
fn ports(edges: &[&Edge], routes: &[Route], extents: &[Extent]) -> Vec<[Point; 2]> {
    // The node at one end of an edge, that node's centre, and the x from which the edge comes to it.
    let end = |index: usize, lower: bool| {
        let (edge, route) = (edges[index], &routes[index]);
        let (place, next) = if lower { (route.places.len() - 1, route.places.len() - 2) } else { (0, 1) };
        (
            if lower == route.upward { edge.from } else { edge.to },
            route.places[place].center,
            route.places[next].center.x,
        )
    };
    let port = |index, lower| {
        let (node, center, x) = end(index, lower);
        let sharing = (0..edges.len()).map(|other| end(other, lower)).filter(|other| other.0 == node);
        let mut xs: Vec<_> = sharing.map(|other| other.2).collect();
        xs.sort_by(f32::total_cmp);
        let reach = extents[node].left - CORNER;
        let step = PORT_SPACING.min(2.0 * reach / xs.len() as f32);
        // Each goes as near to upright as the edges on its left, and the room for those on its right, allow.
        let mut port_x = center.x - reach - step;
        for (position, &wanted) in xs.iter().enumerate().take_while(|&(_, &other)| other <= x) {
            port_x = wanted.min(center.x + reach - step * (xs.len() - 1 - position) as f32).max(port_x + step);
        }
        let half_height = extents[node].height / 2.0;
        Point { x: port_x, y: center.y + if lower { -half_height } else { half_height } }
    };
    (0..edges.len()).map(|index| [port(index, false), port(index, true)]).collect()
}

/// An edge's curve, and then the tip of its arrow. It is straight within rows and bends only between them.
fn route_points(route: &Route, [mut top, mut bottom]: [Point; 2], edge: &Edge) -> Vec<Point> {
    let tip = if route.upward { top } else { bottom };
    match route.upward {
        true => top.y += arrow_length(edge),
        false => bottom.y -= arrow_length(edge),
    }
    let (first, last) = (route.places[0], route.places[route.places.len() - 1]);
    let mut points = vec![top];
    straight_to(&mut points, Point { y: top.y.max(first.center.y + first.row_height / 2.0), ..top });
    let mut previous_slope = 0.0;
    let mut pass = |entry: Point, exit, slope: f32| {
        let from = points[points.len() - 1];
        let half = (entry.y - from.y) / 2.0;
        let leaving = Point { x: from.x + previous_slope * half, y: from.y + half };
        points.extend([leaving, Point { x: entry.x - slope * half, y: entry.y - half }, entry]);
        straight_to(&mut points, exit);
        previous_slope = slope;
    };
    let mut stops = route.places.clone();
    (stops[0].center, stops[route.places.len() - 1].center) = (top, bottom);
    for places in stops.windows(3) {
        let (Place { center, row_height }, half) = (places[1], places[1].row_height / 2.0);
        // Leaning by the gentler of its two slopes keeps an edge that drifts sideways from looking like stairs.
        let [above, below] = [places[0], places[2]].map(|to| (to.center.x - center.x) / (to.center.y - center.y));
        let gentler = if above.abs() < below.abs() { above } else { below };
        let lean = if above * below > 0.0 { (gentler * half).clamp(-MOST_LEAN, MOST_LEAN) } else { 0.0 };
        let [entry, exit] = [-1.0, 1.0].map(|side| Point { x: center.x + side * lean, y: center.y + side * half });
        pass(entry, exit, 2.0 * lean / row_height.max(1.0));
    }
    pass(Point { y: bottom.y.min(last.center.y - last.row_height / 2.0), ..bottom }, bottom, 0.0);
    if route.upward {
        points.reverse();
    }
    points.push(tip);
    points
}

fn edge_figure(graph: &Graph, edge: &Edge, mut points: Vec<Point>, label_anchor: Point) -> Figure {
    let (base, tip) = (points[points.len() - 2], points[points.len() - 1]);
    points.pop();
    let across = Point { x: (tip.y - base.y) * 0.45, y: (base.x - tip.x) * 0.45 };
    let mut arrow = vec![tip];
    for side in [1.0, -1.0] {
        straight_to(&mut arrow, Point { x: base.x + side * across.x, y: base.y + side * across.y });
    }
    let stroke = edge.color();
    let x = label_anchor.x + label_extent(edge).right - helvetica::width(&edge.label, DETAIL_FONT_SIZE) / 2.0;
    let at = Point { x, y: label_anchor.y + 0.35 * DETAIL_FONT_SIZE };
    Figure {
        class: "edge",
        tooltip: format!("{} → {}: {}", graph.nodes[edge.from].name, graph.nodes[edge.to].name, edge.label),
        paths: vec![
            Path { points, fill: None, stroke, width: edge.width(), dashed: edge.indirect },
            Path { points: arrow, fill: Some(stroke), stroke, width: 0.5, dashed: false },
        ],
        texts: vec![Text { content: edge.label.clone(), at, size: DETAIL_FONT_SIZE, color: palette::MUTED }],
    }
}

fn straight_to(points: &mut Vec<Point>, to: Point) {
    match points.last() {
        Some(&from) => points.extend([from, to, to]),
        None => points.push(to),
    }
}
