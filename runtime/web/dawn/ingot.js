#!/usr/bin/env node
// As much of `ingot bench` and `ingot run` as it takes to time and check a WebGPU variant, on the real package.
//
//   ingot.js bench PACK [--variant NAME] [--only KEY,...] [--repeats N]
//   ingot.js run PACK [--variant NAME] --tokens - --max-tokens N --logits FILE.npy
import { readFileSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { parseArgs } from "node:util";
import { importPackage } from "./host.js";
/** @import { Engine } from "../package/ingot.js" */

const {
  values: flags,
  positionals: [command, pack],
} = parseArgs({
  allowPositionals: true,
  options: {
    variant: { type: "string" },
    only: { type: "string", default: "pp128,pp1024,tg128" },
    repeats: { type: "string", default: "5" },
    tokens: { type: "string" },
    "max-tokens": { type: "string", default: "1" },
    temperature: { type: "string", default: "0" },
    seed: { type: "string", default: "0" },
    logits: { type: "string" },
    // These two always hold.
    "ignore-stop": { type: "boolean" },
    json: { type: "boolean" },
  },
});
const sampling = { temperature: Number(flags.temperature), seed: Number(flags.seed), ignore_eos: true };

/** Tokens a second, for a key such as pp1024 or tg128. @param {Engine} engine @param {string} key */
async function measure(engine, key) {
  const [, work, digits] = key.match(/^(pp|tg)(\d+)$/) ?? [];
  if (!work) throw new Error(`--only takes keys such as pp1024 and tg128, not ${key}`);
  const count = Number(digits);
  const [length, max_tokens] = work === "pp" ? [count, 1] : [1, count];
  const rates = [];
  for (let run = 0; run <= Number(flags.repeats); run++) {
    // Each run starts with another token, so that it finds nothing in the KV cache.
    const prompt = Array.from({ length }, (_, i) => (run + 7 * i) % 251);
    const start = performance.now();
    await engine.completions.create({ prompt, max_tokens, ...sampling });
    if (run) rates.push((1000 * count) / (performance.now() - start));
  }
  return rates.sort((a, b) => a - b)[rates.length >> 1];
}

/** @param {Engine} engine */
async function bench(engine) {
  /** @type {Record<string, string | number>} */
  const figures = { device: engine.info.device.name, variant: engine.info.variant };
  for (const key of flags.only.split(",")) figures[key] = await measure(engine, key);
  return figures;
}

/** NumPy's file format, version 1. @param {Float32Array[]} rows */
function npyOf(rows) {
  const header = `{'descr': '<f4', 'fortran_order': False, 'shape': (${rows.length}, ${rows[0].length})}`;
  const start = Buffer.from(`\x93NUMPY\x01\x00\x76\x00${header.padEnd(0x75)}\n`, "latin1");
  return Buffer.concat([start, ...rows.map((row) => Buffer.from(row.buffer))]);
}

/** @param {Engine} engine */
async function run(engine) {
  const prompt =
    (flags.tokens === "-" ? readFileSync(0, "utf8") : flags.tokens)?.split(",").map(Number) ?? [];
  /** @type {number[]} */
  const tokens = [];
  /** @type {Float32Array[]} */
  const rows = [];
  await engine.completions.create(
    { prompt, max_tokens: Number(flags["max-tokens"]), ...sampling },
    { onLogits: (logits, token) => void (rows.push(logits), tokens.push(token)) },
  );
  if (flags.logits) writeFileSync(flags.logits, npyOf(rows));
  return { tokens };
}

const act = { bench, run }[command];
if (!act || !pack) throw new Error("usage: ingot.js bench|run PACK [options]");
const { createEngine } = await importPackage();
const engine = await createEngine(pathToFileURL(pack), {
  variant: flags.variant,
  cache: false,
  speculate: "off",
});
console.log(JSON.stringify(await act(engine)));
await engine.unload();
process.exit();
