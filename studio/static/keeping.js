// Asks the keeper, a page at the one origin that outlasts a start. It may be someone else's.

import { h } from "./dom.js";

const ORIGIN = location.origin.replace(/\/\/[^.]*\./, "//");
const PATIENCE = 30_000;

/** What is stored under `name`, after storing `value` there if it is given. */
export function kept(name, value) {
  const sandbox = "allow-scripts allow-same-origin";
  const frame = h("iframe", { src: `${ORIGIN}/keeper`, sandbox, hidden: true });
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve, reject) => {
    const fail = (why) => reject(`This browser's storage at ${ORIGIN} fails: ${why}`);
    port1.onmessage = ({ data }) => (data.error ? fail(data.error) : resolve(data.value));
    frame.onload = () => frame.contentWindow.postMessage({ name, value }, ORIGIN, [port2]);
    setTimeout(fail, PATIENCE, "it doesn't answer; clear that site's data");
    document.body.append(frame);
  }).finally(() => frame.remove());
}
