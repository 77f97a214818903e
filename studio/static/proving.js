// Locking and proving, with their results.

import { call } from "./api.js";
import { h, table, verdict } from "./dom.js";
import { announce, counted, done, problemList } from "./feedback.js";

export async function lock() {
  await call("lock");
  return done("scellis.lock is up to date.");
}

function row({ obligation, outcome, device, cases, worst }) {
  const { kind, subject, op, dtype } = obligation;
  const mood = { passed: "ok", skipped: "idle" }[outcome] ?? "bad";
  const where = [dtype, device?.adapter].filter(Boolean).join(" on ");
  return [
    [kind, " ", h("code", {}, subject ?? op), h("div", { class: "hint" }, where)],
    verdict(outcome, mood),
    String(cases),
    outcome === "passed" ? `${Number((100 * worst).toPrecision(2))}%` : "–",
  ];
}

export async function proofs(ref) {
  const { receipts, problems } = await call("prove", { ref });
  if (!receipts?.length) return problemList(problems) || done("It has nothing to prove.");
  const passed = receipts.filter(({ outcome }) => outcome === "passed").length;
  announce(`${passed} of ${counted(receipts.length, "proof")} passed.`);
  const headings = ["Obligation", "Result", "Cases", "Tolerance used"];
  return [table(headings, receipts.map(row)), problemList(problems)];
}
