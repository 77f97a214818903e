// What will be signed, and signing it.

import { call } from "./api.js";
import { checkedChain } from "./chain.js";
import { h, table, verdict } from "./dom.js";
import { action, announce, done } from "./feedback.js";

// Fixed here, so that a server can't have the key sign another kind of message.
const MANIFEST_TYPE = "application/vnd.scellis.pack.v1+json";
const REQUEST_TYPE = "application/vnd.scellis.publish.v1+json";

/** Characters that hide or reorder text are spelled out. */
const visible = (text) =>
  text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, (mark) => `<U+${mark.codePointAt(0).toString(16)}>`);

function fileText(bytes) {
  if (!bytes) return "Too large to show. Only its digest is checked.";
  try {
    return visible(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch {
    return `${bytes.length} bytes of data.`;
  }
}

function part(name, digest, ...content) {
  const summary = h("summary", {}, visible(name), " ", h("code", { class: "hint" }, digest));
  return h("details", {}, summary, content);
}

const fileView = ({ name, digest, bytes }) => part(name, digest, h("pre", {}, fileText(bytes)));

function entityView({ pin, digest, record, files }) {
  const fields = Object.entries(record).map(([key, value]) => `${key}: ${JSON.stringify(value)}`);
  return part(pin, digest, h("pre", {}, visible(fields.join("\n"))), files.map(fileView));
}

function chainView({ digest, meta, needs, entities, extras }, registry) {
  const facts = {
    Pack: `${meta.name}@${meta.version}`,
    Summary: visible(meta.summary),
    Licence: meta.license,
    Digest: h("code", {}, digest),
    Registry: [registry.url, " ", h("code", { class: "hint" }, registry.key)],
    Needs: Object.keys(needs).join(", ") || "nothing else",
  };
  const terms = Object.entries(facts).map(([term, text]) => [h("dt", {}, term), h("dd", {}, text)]);
  return [h("dl", { class: "legend" }, terms), entities.map(entityView), extras.map(fileView)];
}

async function signAndPublish({ manifest, request }, { key, sign }) {
  const { pack, registry, tiers, notes } = await call("publish", {
    key,
    manifest,
    manifest_signature: await sign(MANIFEST_TYPE, manifest),
    request,
    request_signature: await sign(REQUEST_TYPE, request),
  });
  const row = ([pin, tier]) => [pin, [verdict(tier, `tier-${tier}`), " ", notes?.[pin]]];
  const rows = Object.entries(tiers).map(row);
  return [done(`Published ${pack} to ${registry}.`), table(["Entity", "Tier"], rows)];
}

// An owner that only this key had claimed would be lost with the browser's storage.
const NOT_ENROLLED =
  "This browser's key doesn't sign for the owner yet. Run the command above, then review again.";

export async function review(signer, pack) {
  const prepared = await call("prepare", { key: signer.key });
  const chain = chainView(await checkedChain(prepared, pack), prepared.registry);
  if (!prepared.enrolled) {
    return [chain, h("p", { class: "notice warn", role: "alert" }, NOT_ENROLLED)];
  }
  const output = h("div", { class: "stack" });
  const publish = () => signAndPublish(prepared, signer);
  const sign = action("Sign and publish", output, publish, { class: "primary" });
  announce("The digests hold. Ready to sign.");
  return [chain, h("div", {}, sign), output];
}
