// Calls to the registry's API for "Try it", and the elements that show what they give.

export function element(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function shape(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function filled(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children); // A string becomes a text node.
  return made;
}

export async function ask(path, body) {
  const token = document.getElementById("token")?.value.trim();
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { Accept: "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: body && JSON.stringify(body),
  });
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  const told = answer.errors?.map(({ message, hint }) => (hint ? `${message}; ${hint}` : message));
  throw new Error(told?.join("\n") ?? `the registry answered with status ${response.status}`);
}

export const run = (request) => ask("/v1/run", request);

/** Each distinct call of a run, with the kernel that served it. */
export function callsOf({ calls, device, notes = [] }) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const rows = calls.map(({ ref, kernel, trust, why }) =>
    row("td", [
      element("a", { class: "name", href: `/${ref}` }, ref),
      why ? element("details", {}, element("summary", {}, kernel), why) : (kernel ?? "none: a block"),
      element("span", { class: `badge tier-${trust}` }, trust),
    ]),
  );
  const table = element(
    "table",
    { id: "calls" },
    element("caption", { class: "small" }, `Ran on ${device}`),
    element("thead", {}, row("th", ["Call", "Kernel", "Tier"])),
    element("tbody", {}, ...rows),
  );
  const scroll = element("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": "Calls" }, table);
  return [...notes.map((note) => element("p", { class: "notice warn" }, note)), scroll];
}
