// Calls to the Studio's server.

import { parse } from "./json.js";

export class Refusal extends Error {
  constructor(...problems) {
    super(problems[0].message);
    this.problems = problems;
    this.code = problems[0].code;
  }
}

/** Move the token out of the address, so that no bookmark has it. Whether there was one. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return false;
  sessionStorage.setItem("token", token);
  history.replaceState(null, "", location.pathname);
  return true;
}

export async function call(name, body = {}) {
  const headers = {
    Authorization: `Bearer ${sessionStorage.getItem("token")}`,
    "Content-Type": "application/json",
  };
  const request = { method: "POST", headers, body: JSON.stringify(body) };
  const response = await fetch(`/api/${name}`, request).catch(() => {
    const hint = "start `scellis studio` again, and open the address that it prints in this tab";
    throw new Refusal({ code: "failed", message: "the Studio doesn't answer", hint });
  });
  const answer = parse(await response.text());
  if (!response.ok) throw new Refusal(...answer.errors);
  return answer;
}
