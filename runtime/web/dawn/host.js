// Gives Node what the package expects of a browser: WebGPU, from Dawn, and a `fetch` that reads files.
import { webcrypto } from "node:crypto";
import { createReadStream } from "node:fs";
import { pathToFileURL } from "node:url";
import { create, globals } from "webgpu";

/** Where `./dev web` puts the package. */
export const PACKAGE = new URL("../../../build/web/", import.meta.url);

/** @param {URL} url */
async function fetch(url) {
  const stream = createReadStream(url, { highWaterMark: 1 << 22 });
  return new Response(/** @type {any} */ (stream));
}

/** Dawn keeps Node running, so end with `process.exit`. @returns {Promise<typeof import("../package/ingot.js")>} */
export function importPackage() {
  const location = pathToFileURL(`${process.cwd()}/`);
  const navigator = { gpu: create([]) };
  const browser = { ...globals, navigator, location, origin: location.origin, fetch, crypto: webcrypto };
  for (const [name, value] of Object.entries(browser)) Object.defineProperty(globalThis, name, { value });
  return import(new URL("ingot.js", PACKAGE).href);
}
