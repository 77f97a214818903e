// This browser's Ed25519 key. It is stored only wrapped, under a secret that the Studio holds, so
// neither the server nor the browser's storage has it. In memory it is non-extractable.

import { call } from "./api.js";
import { kept } from "./keeping.js";

const { subtle } = crypto;
const [ALGORITHM, WRAPPING] = ["Ed25519", "AES-GCM"];

export const utf8 = (text) => new TextEncoder().encode(text);

export const hex = (buffer) =>
  Array.from(new Uint8Array(buffer), (byte) => byte.toString(16).padStart(2, "0")).join("");

// The tag covers the public key too, so nobody can plant one for the owner to enrol.
const cipher = (iv, publicKey) => ({ name: WRAPPING, iv, additionalData: publicKey });

async function newWrapped(secret) {
  const pair = await subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
  const publicKey = await subtle.exportKey("raw", pair.publicKey);
  const iv = crypto.getRandomValues(new Uint8Array(12));
  const wrapped = await subtle.wrapKey("pkcs8", pair.privateKey, secret, cipher(iv, publicKey));
  return { publicKey, iv, wrapped };
}

async function unwrapped({ publicKey, iv, wrapped }, secret) {
  const how = [cipher(iv, publicKey), ALGORITHM, false, ["sign"]];
  return { publicKey, privateKey: await subtle.unwrapKey("pkcs8", wrapped, secret, ...how) };
}

async function storedPair() {
  const { name, secret: text } = await call("wrapping");
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const secret = await subtle.importKey("raw", bytes, WRAPPING, false, ["wrapKey", "unwrapKey"]);
  const renewed = async () => unwrapped(await kept(name, await newWrapped(secret)), secret);
  // The lock keeps two tabs from each making a key.
  const open = async () => unwrapped(await kept(name), secret).catch(renewed);
  return navigator.locks.request(name, open);
}

/** The public key, and a function from a DSSE payload to its signature in base64. */
export async function browserSigner() {
  const { publicKey, privateKey } = await storedPair();
  async function sign(type, payload) {
    const message = utf8(`DSSEv1 ${type.length} ${type} ${utf8(payload).length} ${payload}`);
    const signature = await subtle.sign(ALGORITHM, privateKey, message);
    return btoa(String.fromCharCode(...new Uint8Array(signature)));
  }
  return { key: `ed25519:${hex(publicKey)}`, sign };
}
