// The runner of runtime/embedded/core/device.h. Each run copies its results to mappable buffers of its own, so the next
// ones go on while they are read.
import { IngotError, messageOf, unlessAborted } from "./errors.js";
/** @import { Model } from "./model.js" */

/** @typedef {{buffers: GPUBuffer[], mapped: Promise<unknown>, isFinished: boolean}} Run */

export class Runner {
  #model;
  /** @type {Run[]} oldest first */
  #runs = [];
  /** @type {GPUBuffer[]} mappable, and free to use again */
  #spare = [];

  /** @param {Model} model */
  constructor(model) {
    this.#model = model;
  }

  /** @param {number} buffer @param {number} offset @param {Uint8Array<ArrayBuffer>} bytes */
  write(buffer, offset, bytes) {
    this.#model.device.queue.writeBuffer(this.#model.buffers[buffer], offset, bytes);
  }

  /** Submitted at once, to keep its place among the writes. @param {number} buffer @param {number} offset @param {number} size */
  zero(buffer, offset, size) {
    const { device, buffers } = this.#model;
    const encoder = device.createCommandEncoder();
    encoder.clearBuffer(buffers[buffer], offset, size);
    device.queue.submit([encoder.finish()]);
  }

  /** False if the program has not been prepared. @param {number} program @param {number} logitsSize */
  run(program, logitsSize) {
    const { device, variant, buffers, dispatches } = this.#model;
    const steps = dispatches.get(variant.programs[program]);
    if (!steps?.length) return false;
    let encoder = device.createCommandEncoder();
    let pass = encoder.beginComputePass();
    for (const { step, pipeline, group, offsets } of steps) {
      if (step.submits) {
        pass.end();
        device.queue.submit([encoder.finish()]);
        encoder = device.createCommandEncoder();
        pass = encoder.beginComputePass();
      }
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, group, offsets);
      pass.dispatchWorkgroups(...step.groups);
    }
    pass.end();

    const report = buffers[variant.report.buffer];
    const copies = [this.#copy(encoder, report, 0, report.size)];
    if (logitsSize)
      copies.push(this.#copy(encoder, buffers[variant.logits.buffer], variant.logits.offset, logitsSize));
    device.queue.submit([encoder.finish()]);

    /** @type {Run} */
    const run = {
      buffers: copies,
      isFinished: false,
      mapped: Promise.all(copies.map((copy) => copy.mapAsync(GPUMapMode.READ))).then(
        () => (run.isFinished = true),
      ),
    };
    run.mapped.catch(() => {}); // nobody waits for a run that was abandoned
    this.#runs.push(run);
    return true;
  }

  /** @param {GPUCommandEncoder} encoder @param {GPUBuffer} source @param {number} offset @param {number} size */
  #copy(encoder, source, offset, size) {
    const index = this.#spare.findIndex((buffer) => buffer.size === size);
    const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
    const copy =
      index < 0 ? this.#model.device.createBuffer({ size, usage }) : this.#spare.splice(index, 1)[0];
    encoder.copyBufferToBuffer(source, offset, copy, 0, size);
    return copy;
  }

  /** Takes the oldest run's report buffer and logits, if it has finished. @param {Uint8Array[]} destinations */
  collect(...destinations) {
    const run = this.#runs[0];
    if (!run?.isFinished || run.buffers[0].mapState !== "mapped") return false;
    this.#runs.shift();
    run.buffers.forEach((buffer, index) => {
      destinations[index].set(new Uint8Array(buffer.getMappedRange()));
      buffer.unmap();
    });
    this.#spare.push(...run.buffers);
    return true;
  }

  /** Waits until the oldest run can be collected. */
  async wait() {
    const { failed } = this.#model;
    const run = this.#runs[0];
    try {
      await unlessAborted(run.mapped, failed);
      if (run.buffers[0].mapState !== "mapped") throw new Error("its buffers are gone");
    } catch (cause) {
      // A mapping can fail just before the device says why.
      failed.throwIfAborted();
      throw new IngotError("device_lost", `the GPU was lost: ${messageOf(cause)}`, { cause });
    }
  }

  async selfTest() {
    const { variant, buffers } = this.#model;
    for (const [index, { name, expected }] of variant.programs.entries()) {
      if (!expected) continue;
      await this.#model.prepare([variant.programs[index]]);
      await this.#model.checked(() => {
        variant.buffers.forEach(
          ({ start, size }, buffer) => start === undefined && this.zero(buffer, 0, size),
        );
        this.run(index, 0);
      });
      await this.wait();
      const report = new Uint8Array(buffers[variant.report.buffer].size);
      this.collect(report);
      const got = report.subarray(variant.report.offset);
      const at = expected.findIndex((byte, i) => byte !== got[i]);
      if (at >= 0)
        throw new IngotError(
          "device",
          `self-test ${name} failed: byte ${at} is ${got[at]}, not ${expected[at]}`,
        );
    }
  }
}
