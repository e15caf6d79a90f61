// The lanes of the timeline: regions, then threads or tasks with the busiest first, then those that were idle. Many lanes
// of one sort make a group, which is a lane itself.
import { counted } from "./common/figures.js";
import { state } from "./common/store.js";
import { isIdle, isInMeasure } from "./costs.js";
import { kinds, regionSets, regions, series, tracks } from "./profile.js";

/** Up to so many lanes need no groups. */
const FEW_LANES = 5;
/** The key above the busy lanes. That of a group goes on from the one above it. */
const TOP = "busy";

const family = (name) => name.replace(/\d+/g, "#");
const programOf = (track) => tracks[track].process.replace(/, pid \d+(, rank \d+)?$/, "");

/** How the lanes are grouped, outermost first. Each gives the key and the name of a track's group. */
const GROUPINGS = [
  (track) => [tracks[track].rank, tracks[track].rank === null ? "No rank" : `Rank ${tracks[track].rank}`],
  (track) => [family(programOf(track)), family(programOf(track))],
  (track) => [tracks[track].process, tracks[track].process],
  (track) => [family(tracks[track].name), family(tracks[track].name)],
];

/**
 * A lane has a `key`, a `name`, a `detail`, and its `children` if it is a group. It stands for some `tracks`, and for
 * only their time in some `regions` if it has those. Its `weight` is for the whole run, so lanes stay put in a drag.
 */
export function makeLanes() {
  const { busy, idle, inRegions } = weighLanes();
  const present = [...tracks.keys()].filter((track) => busy[track] + idle[track] > 0);
  const hasProcesses = new Set(present.map((track) => tracks[track].process)).size > 1;
  const trackLane = (track) => {
    const { name, process, tid, isTask } = tracks[track];
    const detail = hasProcesses ? process.split(", ").at(-1) : "";
    const title = `${name} (${isTask ? "task in " : ""}tid ${tid}, ${process})`;
    return { key: `track ${track}`, name, detail, title, tracks: [track], weight: busy[track], words: [name, process] };
  };
  const regionLane = (name, region) => {
    const lane = { key: `region ${region}`, name, detail: "region", words: [name], title: `${name} (region)` };
    return { ...lane, tracks: present, regions: [region], weight: inRegions[region] };
  };
  const regionLanes = byWeight(regions.map(regionLane).filter(({ weight }) => weight > 0));
  const { true: active = [], false: resting = [] } = Object.groupBy(present.map(trackLane), ({ weight }) => weight > 0);
  return [
    ...(regionLanes.length > 2 ? [groupOf("regions", "Regions", regionLanes)] : regionLanes),
    ...grouped(active, GROUPINGS, TOP),
    ...(resting.length > 1 ? [groupOf("idle", "Idle", grouped(resting, GROUPINGS, "idle"))] : resting),
  ];
}

export const leavesOf = (lane) => lane.children?.flatMap(leavesOf) ?? [lane];

const byWeight = (lanes) => lanes.sort((a, b) => b.weight - a.weight);

function grouped(lanes, [groupOfTrack, ...finer], above) {
  if (!groupOfTrack || (lanes.length <= FEW_LANES && !hasRanks(lanes))) return byWeight(lanes);
  const groups = [...Map.groupBy(lanes, (lane) => groupOfTrack(lane.tracks[0])[0])];
  // Lanes that are all alike still get one above them that shows them together.
  const isOverview = finer.length === 0 && above === TOP;
  if (groups.length === 1 && !isOverview) return grouped(lanes, finer, above);
  const lane = ([key, members]) => {
    const [name, itsKey] = [groupOfTrack(members[0].tracks[0])[1], `${above}/${key}`];
    if (members.length > 1) return groupOf(itsKey, name, grouped(members, finer, itsKey));
    // A rank says more than the name of its only thread.
    return groupOfTrack === GROUPINGS[0] && key !== null
      ? { ...members[0], name, detail: members[0].name }
      : members[0];
  };
  return byWeight(groups.map(lane));
}

const hasRanks = (lanes) => lanes.some((lane) => tracks[lane.tracks[0]].rank !== tracks[lanes[0].tracks[0]].rank);

function groupOf(key, name, children) {
  const leaves = children.flatMap(leavesOf);
  const group = { key, name, children, weight: children.reduce((sum, { weight }) => sum + weight, 0) };
  const members = leaves[0].regions
    ? { tracks: leaves[0].tracks, regions: leaves.map((leaf) => leaf.regions[0]) }
    : { tracks: leaves.map((leaf) => leaf.tracks[0]) };
  const noun = members.regions ? "region" : tracks[members.tracks[0]].isTask ? "task" : "thread";
  return { ...group, ...members, detail: `×${leaves.length}`, title: `${name} (${counted(leaves.length, noun)})` };
}

function weighLanes() {
  const [busy, idle] = [new Float64Array(tracks.length), new Float64Array(tracks.length)];
  const ofSets = new Float64Array(regionSets.length);
  const sums = Array.from(kinds.flags, (_, kind) => isInMeasure(kind) && (isIdle(kind) ? idle : busy));
  series[state.measure.series].forEach(({ values, kinds: kindOf }, track) => {
    for (let index = 0; index < values.length; index++) {
      if (!sums[kindOf[index]]) continue;
      sums[kindOf[index]][track] += values[index];
      ofSets[kinds.regionSet[kindOf[index]]] += values[index];
    }
  });
  const inRegions = new Float64Array(regions.length);
  regionSets.forEach((set, index) => set.forEach((region) => (inRegions[region] += ofSets[index])));
  return { busy, idle, inRegions };
}
