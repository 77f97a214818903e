// Stores wrapped keys for the Studio's page, whose own origin lasts for one start.

const STORE = "keys";

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = request.oncomplete = () => resolve(request.result);
    request.onerror = request.onabort = () => reject(request.error);
  });

async function kept({ name, value }) {
  const opening = indexedDB.open("scellis", 1);
  opening.onupgradeneeded = () => opening.result.createObjectStore(STORE);
  const transaction = (await settled(opening)).transaction(STORE, "readwrite");
  const store = transaction.objectStore(STORE);
  if (value) store.put(value, name);
  const reading = store.get(name);
  await settled(transaction);
  return reading.result;
}

addEventListener("message", async ({ data, source, ports: [port] }) => {
  if (source !== parent) return;
  port.postMessage(await kept(data).then((value) => ({ value }), (error) => ({ error })));
});
