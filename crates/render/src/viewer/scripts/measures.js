// The switch among the recording's clocks and metrics.
import { byId, element } from "./common/dom.js";
import { capitalized } from "./common/figures.js";
import { setUpSwitch, state, update } from "./common/store.js";
import { measures, series } from "./profile.js";

const CLOCK_LABELS = { cpu: "CPU", async: "Tasks" };

export function setUpMeasures() {
  const button = ({ name, caption }) =>
    element("button", { title: `Show ${caption} (M)` }, CLOCK_LABELS[name] ?? capitalized(name));
  byId("metrics").hidden = measures.length < 2;
  byId("metrics").append(...measures.map(button));
  setUpSwitch(byId("metrics"), "measure", measures, showMeasure);
}

export function showNextMeasure() {
  showMeasure(measures[(measures.indexOf(state.measure) + 1) % measures.length]);
}

/** A track that has nothing in the new measure has no lane there, so it cannot stay selected. */
export function showMeasure(measure) {
  const kept = [...state.tracks].filter((track) => series[measure.series][track].times.length > 0);
  update({ measure, tracks: new Set(kept) });
}
