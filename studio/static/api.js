// Calls to the Studio's server, and to no other program that has its port after it.

import { parse } from "./json.js";

let token = sessionStorage.getItem("token");
let mark; // The server's answer to the token. It is never stored, so a successor can't learn it.

export class Refusal extends Error {
  constructor(...problems) {
    super(problems[0].message);
    this.problems = problems;
    this.code = problems[0].code;
  }
}

const tokenIn = ({ hash }) => new URLSearchParams(hash.slice(1)).get("token");

/** Move the token out of the address, so that no bookmark has it. Whether there was one. */
export function takeToken() {
  if (!tokenIn(location)) return false;
  sessionStorage.setItem("token", (token = tokenIn(location)));
  history.replaceState(null, "", location.pathname);
  return true;
}

/** Go on with a restarted Studio. Others may know this origin by now, so nothing is stored. */
export async function resume(address) {
  const url = URL.canParse(address) && new URL(address);
  if (url.port !== location.port || !tokenIn(url)) {
    throw new Refusal({ code: "input", message: "this is not a Studio's address on this port" });
  }
  const workers = navigator.serviceWorker;
  if (workers && (workers.controller || (await workers.getRegistrations()).length)) {
    const message = "another program has left a service worker for this tab";
    const hint = "open the address in a new tab, and copy your changes there";
    throw new Refusal({ code: "forbidden", message, hint });
  }
  const before = token;
  token = tokenIn(url);
  try {
    ({ mark } = await post("hello").then(answerOf));
  } catch (error) {
    token = before;
    throw error;
  }
}

function post(name, body) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  return fetch(`/api/${name}`, { method: "POST", headers, body }).catch(stopped);
}

function stopped() {
  dispatchEvent(new Event("stopped"));
  const hint = "start `scellis studio` again, and give its address at the top of this page";
  throw new Refusal({ code: "failed", message: "the Studio doesn't answer", hint });
}

async function answerOf(response) {
  const answer = parse(await response.text());
  if (!response.ok) throw new Refusal(...answer.errors);
  return answer;
}

async function greet() {
  const answered = post("hello").then(answerOf);
  const { mark: given } = await (mark ? answered.catch(() => ({})) : answered);
  if (given !== (mark ??= given)) stopped();
}

export async function call(name, body = {}) {
  await greet();
  return answerOf(await post(name, JSON.stringify(body)));
}
