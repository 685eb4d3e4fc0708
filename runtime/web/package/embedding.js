// One request for embeddings, or for a ranking. libingot_chat checks it and writes its response.
import { IngotError } from "./errors.js";
/** @import { Loaded } from "./load.js" */

export class Embedding {
  streams = false;
  #loaded;
  #address;
  #isCancelled = false;

  /** @param {Loaded} loaded @param {boolean} reranks @param {any} request */
  constructor(loaded, reranks, request) {
    if (!request || typeof request !== "object")
      throw new IngotError("invalid_request", "the request must be an object");
    const { core } = (this.#loaded = loaded);
    this.#address = core.withText(JSON.stringify(request), (json, size) =>
      core.call("create_embedding", json, size, reranks),
    ).embedding;
  }

  cancel() {
    this.#isCancelled = true;
  }

  /** Call it once, when the session is free. */
  async run() {
    const { core, model, runner } = this.#loaded;
    try {
      while (!this.#isCancelled) {
        model.failed.throwIfAborted();
        const { json } = core.call("poll_embedding", this.#address);
        if (json) return JSON.parse(json);
        await runner.wait();
      }
      throw new DOMException("the request was interrupted", "AbortError");
    } finally {
      core.call("free_embedding", this.#address);
    }
  }
}
