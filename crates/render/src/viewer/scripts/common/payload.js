// The data that `document.rs` wrote into the page.
import { byId } from "./dom.js";

const inflated = await inflate(byId("payload"));
const columnBytes = inflated.subarray(inflated.indexOf(10) + 1);

export const payload = JSON.parse(new TextDecoder().decode(inflated.subarray(0, inflated.length - columnBytes.length)));

/** Each byte of a column holds seven bits, the lowest first. Its top bit says that more follow. */
export function unpack({ offset, length }, Numbers = Int32Array) {
  const numbers = new Numbers(length);
  for (let at = offset, index = 0; index < length; index++) {
    let byte = columnBytes[at++];
    let number = byte & 0x7f;
    for (let scale = 0x80; byte & 0x80; scale *= 0x80) {
      byte = columnBytes[at++];
      number += (byte & 0x7f) * scale;
    }
    numbers[index] = number;
  }
  return numbers;
}

async function inflate(holder) {
  const deflated = new Response(fromBase64(holder.textContent)).body;
  holder.remove();
  return new Uint8Array(await new Response(deflated.pipeThrough(new DecompressionStream("deflate"))).arrayBuffer());
}

function fromBase64(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = characters.charCodeAt(index);
  return bytes;
}
