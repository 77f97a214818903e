// Checking, in the browser, that what is shown is what a signature would cover.
//
// The manifest names each entity's document by digest, and a document names each of its files.
// The result holds only what was read from bytes with those digests.

import { Refusal } from "./api.js";
import { canonical, same } from "./json.js";
import { hex, utf8 } from "./signer.js";

const CODE = /\.(ref|wgsl|js)$/;
const LARGEST_SHOWN = 2 ** 20;
const LONGEST_REQUEST = 2 * 3600; // seconds; the server asks for one hour

function insist(holds, message) {
  const hint = "nothing was signed; restart the Studio, and distrust it if this stays";
  if (!holds) throw new Refusal({ message: `Refusing to sign: ${message}`, hint });
}

const digestOf = async (bytes) => `sha256:${hex(await crypto.subtle.digest("SHA-256", bytes))}`;

/** Only canonical JSON is read, since it can't mean something else to another parser. */
function read(text, what) {
  const value = JSON.parse(text);
  insist(canonical(value) === text, `${what} is not canonical JSON`);
  return value;
}

async function checkedFile([name, digest], files) {
  const { size, base64 } = files[digest] ?? {};
  if (typeof base64 !== "string") {
    insist(size > LARGEST_SHOWN && !CODE.test(name), `${name} is withheld`);
    return { name, digest };
  }
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  insist((await digestOf(bytes)) === digest, `${name} is not the file that would be signed`);
  return { name, digest, bytes };
}

const checkedFiles = (digests, files) =>
  Promise.all(Object.entries(digests).map((entry) => checkedFile(entry, files)));

async function checkedEntity([pin, digest], manifest, { documents, files }) {
  const text = documents[pin] ?? "";
  insist((await digestOf(utf8(text))) === digest, `${pin} is not the entity that would be signed`);
  const { record, files: own, uses } = read(text, pin);
  insist(`${record.name}@${record.version}` === pin, `the record of ${pin} has another name`);
  for (const [used, its] of Object.values(uses)) {
    const listed = manifest.entities[used] ?? manifest.needs[used];
    insist(listed === its, `${pin} uses a ${used} that the manifest doesn't name`);
  }
  return { pin, digest, record, files: await checkedFiles(own, files) };
}

function checkRequest({ request, registry }, digest) {
  const asked = JSON.parse(request);
  const { expires } = asked;
  const expected = { registry: registry.key, manifest: digest, expires };
  const exact = same(asked, expected) && JSON.stringify(asked) === request;
  insist(exact, "the request to publish names another Pack or registry");
  insist(expires < Date.now() / 1000 + LONGEST_REQUEST, "the request to publish lasts too long");
}

/** `pack` is the `[pack]` table as the page shows it. */
export async function checkedChain(prepared, pack) {
  const manifest = read(prepared.manifest, "the manifest");
  const digest = await digestOf(utf8(prepared.manifest));
  const { format, entities, needs, extras, ...meta } = manifest;
  insist(format === 1 && same(meta, pack), "the manifest doesn't have the [pack] fields above");
  checkRequest(prepared, digest);
  const checks = Object.entries(entities).map((entry) => checkedEntity(entry, manifest, prepared));
  return {
    digest,
    meta,
    needs,
    entities: await Promise.all(checks),
    extras: await checkedFiles(extras, prepared.files),
  };
}
