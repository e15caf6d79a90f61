// Why there is nothing to show: what a state means, why code has no source, and why a selection has no weight.
import { state } from "./common/store.js";
import { files, functions, layers, modules } from "./profile.js";

const STATE_MEANINGS = {
  "[kernel]": "time in the kernel: in a system call, or in a page fault as memory was first touched",
  "[gc]": "Python's garbage collector, looking for cycles",
  "[jit compile]": "a just-in-time compiler, making machine code",
  "[spin wait]": "a thread of a pool that uses the CPU only to wait for the others",
  "[idle]": "a worker that waits for its next task",
  "[unwind failed]": "frames that could not be found; the state below it says why",
  "[no unwind table]": "missing callers of code that does not say how to find them",
  "[bad return address]": "missing callers, where the stack held no valid return address",
  "[register not recovered]": "missing callers, which only a register that was not saved could lead to",
  "[stack switch]": "missing callers, which are on another stack",
  "[truncated]": "the middle of a very deep stack, which was left out",
  "[thinned]": "callers of a rare stack, which were left out to keep this page small",
  "[lost]": "time that was spent but not sampled",
  "[untouched]": "memory that was allocated and never used, and so takes no physical pages",
  "[off cpu]": "time in which nothing ran; the state below it says why",
  "[sleep]": "a sleep that the program asked for",
  "[i/o]": "a wait for a file, a pipe or the network",
  "[lock]": "a wait for a lock, a queue or another thread",
  "[child]": "a wait for a child process",
  "[stopped]": "time for which a signal or a debugger had stopped the process",
  "[preempted]": "time in which the thread was ready to run, with no CPU free",
  "[gil wait]": "a wait for the GIL, while another thread ran Python",
  "[await]": "time in which a task was suspended, until what it awaits had come",
  "[ready]": "time in which a task could go on, and waited for its event loop",
  "[hidden]": "stacks whose every frame --hide has taken out",
  "[no Python]": "stacks that have no Python frame",
};

/** A sentence on a function that has no line to show. */
export function explainNoSource(id) {
  const { name, file, module, layer, isState } = functions[id];
  if (name.startsWith("[held by ")) return "This names the line that held the GIL while this thread waited for it.";
  if (isState) return `${name} is not code. It stands for ${STATE_MEANINGS[name] ?? "something that has no frames"}.`;
  if (file !== null && files[file].reason) return `No source for ${files[file].path}: ${files[file].reason}.`;
  if (file !== null) return `The samples of ${name} have no line numbers.`;
  if (module === null) return `${name} has no source: it is ${layers[layer].name} code that came from no file.`;
  const { name: home, cure } = modules[module];
  if (!cure) return `${name} has no source, because ${home} was generated without a trace of its lines.`;
  return `${name} has no source, because ${home} has no line numbers for it. To get them, ${cure}.`;
}

/** A sentence on a chosen path that has no weight. */
export function explainNoWeight() {
  const limits = [state.range && "range", state.tracks.size > 0 && "lanes", state.regions.size > 0 && "regions"];
  const selected = limits.filter(Boolean).join(" and ");
  const where = selected ? ` in the selected ${selected}` : "";
  const idle = state.measure.hasWaits && !state.showsIdle ? ", outside what is set aside as idle" : "";
  return `This has no ${state.measure.caption}${where}${idle}.`;
}
