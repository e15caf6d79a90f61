// The state in the address, so that Back, reload and a shared link work. A notebook's frame has no address of its own,
// and there the page keeps the earlier states itself.
import { byId } from "./dom.js";
import { state, update, watch } from "./store.js";

const hasAddress = location.protocol !== "about:";
const earlierAddresses = [];

/** A codec turns a part of the state into text and back. `decode` gives undefined for text that makes no sense. */
export const FLAG = {
  encode: (value) => (value ? "1" : "0"),
  decode: (text) => [false, true][["0", "1"].indexOf(text)],
};
export const oneOf = (names, values = names) => ({
  encode: (value) => names[values.indexOf(value)],
  decode: (text) => values[names.indexOf(text)],
});
export const indexBelow = (count) => ({
  encode: String,
  decode: (text) => (/^\d+$/.test(text) && Number(text) < count ? Number(text) : undefined),
});

/**
 * The state at this moment is the default, which an address leaves out. Changes of nothing but the part `typed` make
 * one step together, and so does all that happens while `state.isDragging`.
 */
export function keepInAddress(codecs, typed = null) {
  const parts = Object.keys(codecs);
  const defaults = { ...state };
  const textOf = (part, value) => codecs[part].encode(value);
  const write = () => {
    const unusual = parts.filter((part) => textOf(part, state[part]) !== textOf(part, defaults[part]));
    return String(new URLSearchParams(unusual.map((part) => [part, textOf(part, state[part])])));
  };
  let [address, wasTyping] = ["", false];
  const read = (text) => {
    const given = new URLSearchParams(text);
    for (const part of parts) {
      const value = (given.has(part) ? codecs[part].decode(given.get(part)) : undefined) ?? defaults[part];
      if (textOf(part, value) !== textOf(part, state[part])) update({ [part]: value });
    }
    [address, wasTyping] = [write(), false];
    markBack();
  };

  watch([...parts, "isDragging"], (changes) => {
    if (state.isDragging || write() === address) return;
    const isTyping = parts.every((part) => changes.has(part) === (part === typed));
    const isNewStep = !isTyping || !wasTyping;
    if (isNewStep && !hasAddress) earlierAddresses.push(address);
    [address, wasTyping] = [write(), isTyping];
    if (hasAddress && isNewStep) history.pushState(stepsBack() + 1, "", `#${address}`);
    else if (hasAddress) history.replaceState(stepsBack(), "", `#${address}`);
    markBack();
  });
  byId("back").onclick = () => (hasAddress ? history.back() : read(earlierAddresses.pop()));
  addEventListener("popstate", () => read(location.hash.slice(1)));
  read(location.hash.slice(1));
}

const stepsBack = () => (hasAddress ? (history.state ?? 0) : earlierAddresses.length);

function markBack() {
  byId("back").disabled = stepsBack() === 0;
}
