// A variant's buffers and kernels on a device.
import { SIZE_CONTROL } from "./adapter.js";
import { IngotError, inMiB, messageOf, unlessAborted } from "./errors.js";
/** @import { Program, Step, Variant } from "./tables.js" */

/**
 * A step, ready to encode.
 * @typedef {{step: Step, pipeline: GPUComputePipeline, group: GPUBindGroup, offsets: number[]}} Dispatch
 */

const PARAMETERS_SIZE = 16;
const PARAMETERS_STRIDE = 256; // the default minUniformBufferOffsetAlignment

/**
 * @template K, V
 * @param {Map<K, V>} map
 * @param {K} key
 * @param {() => V} make
 */
function remembered(map, key, make) {
  if (!map.has(key)) map.set(key, make());
  return /** @type {V} */ (map.get(key));
}

export class Model {
  /** @type {GPUBuffer[]} */
  buffers = [];
  /** @type {(GPUBuffer | undefined)[]} of the buffers that have rings */
  snapshots = [];
  /** @type {Map<Program, Dispatch[]>} */
  dispatches = new Map();

  #failure = new AbortController();
  /** @type {Map<string, number>} where each distinct set of parameters is in their buffer */
  #offsets = new Map();
  /** @type {GPUBuffer | undefined} */
  #parameters;
  /** @type {Map<number, Promise<GPUComputePipeline>>} */
  #pipelines = new Map();
  /** @type {Map<string, GPUBindGroupLayout>} */
  #layouts = new Map();
  /** @type {Map<string, GPUBindGroup>} */
  #groups = new Map();

  /** @param {GPUDevice} device @param {Variant} variant */
  constructor(device, variant) {
    this.device = device;
    this.variant = variant;
    this.memoryBytes = variant.buffers.reduce((sum, { size, snapshotSize }) => sum + size + snapshotSize, 0);
    /** Aborts when the device can no longer be trusted, with the error as its reason. */
    this.failed = this.#failure.signal;
    device.lost.then(({ message }) => {
      const advice = `create the engine again; if this repeats, ${inMiB(this.memoryBytes)} may be too much for it`;
      this.#failure.abort(new IngotError("device_lost", `the GPU was lost (${message}): ${advice}`));
    });
    device.addEventListener("uncapturederror", ({ error }) => this.#failure.abort(this.#explain(error)));
  }

  /** @param {GPUError} error */
  #explain(error) {
    if (!(error instanceof GPUOutOfMemoryError)) return new IngotError("device", error.message);
    const advice = "a smaller `context` needs less";
    return new IngotError("memory", `the GPU has no room for ${inMiB(this.memoryBytes)}; ${advice}`);
  }

  /** WebGPU's calls do not throw: they return broken objects, and report later. @param {() => void} work */
  async checked(work) {
    /** @type {GPUErrorFilter[]} */
    const filters = ["validation", "out-of-memory"];
    for (const filter of filters) this.device.pushErrorScope(filter);
    work();
    const error = (await Promise.all(filters.map(() => this.device.popErrorScope()))).find(Boolean);
    if (error) throw this.#explain(error);
    this.failed.throwIfAborted();
  }

  /** All of them come before the download, so that one that does not fit is known at once. */
  allocate() {
    const { STORAGE, UNIFORM, COPY_SRC, COPY_DST } = GPUBufferUsage;
    return this.checked(() => {
      const { device, variant } = this;
      const usage = STORAGE | COPY_SRC | COPY_DST;
      this.buffers = variant.buffers.map(({ size }) => device.createBuffer({ size, usage }));
      this.snapshots = variant.buffers.map(({ snapshotSize: size }) =>
        size ? device.createBuffer({ size, usage }) : undefined,
      );

      const steps = variant.programs.flatMap((program) => program.steps);
      const distinct = new Map(steps.map(({ parameters }) => [parameters.join(), parameters]));
      const words = new Uint32Array((distinct.size * PARAMETERS_STRIDE) / 4);
      for (const [key, parameters] of distinct)
        words.set(
          parameters,
          remembered(this.#offsets, key, () => this.#offsets.size * PARAMETERS_STRIDE) / 4,
        );
      this.#parameters = device.createBuffer({ size: words.byteLength, usage: UNIFORM | COPY_DST });
      device.queue.writeBuffer(this.#parameters, 0, words);
    });
  }

  /** Compiles the programs' kernels, and binds their steps. @param {Program[]} programs */
  async prepare(programs) {
    const steps = programs.flatMap((program) => program.steps);
    const pipelines = await Promise.all(steps.map((step) => this.#pipeline(step)));
    let next = 0;
    await this.checked(() => {
      for (const program of programs)
        this.dispatches.set(
          program,
          program.steps.map((step) => this.#bind(step, pipelines[next++])),
        );
    });
  }

  /** @param {Step} step */
  #bindingsOf({ kernel, firstBinding }) {
    return this.variant.bindings.slice(
      firstBinding,
      firstBinding + this.variant.kernels[kernel].bindingCount,
    );
  }

  /** @param {Step} step */
  #layout(step) {
    /** @type {GPUBufferBindingType[]} */
    const types = this.#bindingsOf(step).map(({ writable }) => (writable ? "storage" : "read-only-storage"));
    return remembered(this.#layouts, types.join(), () => {
      /** @type {GPUBufferBindingLayout[]} */
      const buffers = [...types.map((type) => ({ type })), { type: "uniform", hasDynamicOffset: true }];
      const entries = buffers.map((buffer, binding) => ({
        binding,
        buffer,
        visibility: GPUShaderStage.COMPUTE,
      }));
      return this.device.createBindGroupLayout({ entries });
    });
  }

  /** Fixes a kernel's subgroup size, on a device that was opened for that. @param {string} code */
  #pinned(code) {
    const size = this.variant.requirements.find(({ kind }) => kind === "subgroups")?.least;
    if (!this.device.features.has(SIZE_CONTROL) || !code.includes("enable subgroups;")) return code;
    return `enable subgroup_size_control; ${code.replace("@compute", `@compute @subgroup_size(${size})`)}`;
  }

  /** @param {Step} step */
  #pipeline(step) {
    const { device } = this;
    const { name, code } = this.variant.kernels[step.kernel];
    return remembered(this.#pipelines, step.kernel, async () => {
      device.pushErrorScope("validation");
      const module = device.createShaderModule({ label: name, code: this.#pinned(code) });
      const layout = device.createPipelineLayout({ bindGroupLayouts: [this.#layout(step)] });
      const invalid = await device.popErrorScope();
      try {
        if (invalid) throw new Error(invalid.message);
        return await device.createComputePipelineAsync({ layout, compute: { module, entryPoint: "main" } });
      } catch (cause) {
        throw new IngotError("device", `cannot compile kernel ${name}: ${messageOf(cause)}`, { cause });
      }
    });
  }

  /** @param {Step} step @param {GPUComputePipeline} pipeline @returns {Dispatch} */
  #bind(step, pipeline) {
    const bindings = this.#bindingsOf(step);
    const group = remembered(this.#groups, `${step.firstBinding}+${bindings.length}`, () => {
      // A session with a short context has less of a state buffer to bind.
      const resources = bindings.map(({ buffer: index, offset, size }) => {
        const buffer = this.buffers[index];
        return { buffer, offset, size: Math.max(Math.min(size || Infinity, buffer.size - offset), 0) };
      });
      resources.push({
        buffer: /** @type {GPUBuffer} */ (this.#parameters),
        offset: 0,
        size: PARAMETERS_SIZE,
      });
      const entries = resources.map((resource, binding) => ({ binding, resource }));
      return this.device.createBindGroup({ layout: this.#layout(step), entries });
    });
    return { step, pipeline, group, offsets: [this.#offsets.get(step.parameters.join()) ?? 0] };
  }

  /** The parts of the weights' buffers that lie in a range of the pack. @param {number} offset @param {number} size */
  overlaps(offset, size) {
    return this.variant.buffers.flatMap(({ start, size: length }, index) => {
      if (start === undefined) return [];
      const from = Math.max(offset, start);
      const to = Math.min(offset + size, start + length);
      return from < to ? [{ index, at: from - start, from: from - offset, size: to - from }] : [];
    });
  }

  /** Ends when the GPU has the bytes, so that copies cannot pile up. @param {number} offset @param {Uint8Array<ArrayBuffer>} bytes */
  async upload(offset, bytes) {
    const { queue } = this.device;
    const parts = this.overlaps(offset, bytes.length);
    if (parts.some(({ at, size }) => at % 4 || size % 4))
      throw new IngotError("unsupported", "WebGPU needs pieces that cut the weights at multiples of 4 bytes");
    await this.checked(() => {
      for (const { index, at, from, size } of parts)
        queue.writeBuffer(this.buffers[index], at, bytes, from, size);
    });
    await unlessAborted(queue.onSubmittedWorkDone(), this.failed);
  }
}
