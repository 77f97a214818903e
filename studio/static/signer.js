// This browser's Ed25519 key. It is non-extractable: scripts can sign with it, and can't read it.

const ALGORITHM = "Ed25519";
const [STORE, NAME] = ["keys", "signer"];

export const utf8 = (text) => new TextEncoder().encode(text);

export const hex = (buffer) =>
  Array.from(new Uint8Array(buffer), (byte) => byte.toString(16).padStart(2, "0")).join("");

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

async function storedPair() {
  const opening = indexedDB.open("scellis", 1);
  opening.onupgradeneeded = () => opening.result.createObjectStore(STORE);
  const database = await settled(opening);
  const store = (mode) => database.transaction(STORE, mode).objectStore(STORE);
  const stored = () => settled(store("readonly").get(NAME));
  // The lock keeps two tabs from each making a key.
  return navigator.locks.request(NAME, async () => {
    if (!(await stored())) {
      const pair = await crypto.subtle.generateKey(ALGORITHM, false, ["sign", "verify"]);
      await settled(store("readwrite").add(pair, NAME));
    }
    return stored();
  });
}

/** The public key, and a function from a DSSE payload to its signature in base64. */
export async function browserSigner() {
  const { publicKey, privateKey } = await storedPair();
  async function sign(type, payload) {
    const message = utf8(`DSSEv1 ${type.length} ${type} ${utf8(payload).length} ${payload}`);
    const signature = await crypto.subtle.sign(ALGORITHM, privateKey, message);
    return btoa(String.fromCharCode(...new Uint8Array(signature)));
  }
  return { key: `ed25519:${hex(await crypto.subtle.exportKey("raw", publicKey))}`, sign };
}
