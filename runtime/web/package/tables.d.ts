// What the wasm module's exports return. describe.c and reply.c build these; their flags are 0 or not.

export interface Pack {
  name: string;
  quantization: string;
  context: number;
  variants: { name: string; isWeb: number; isUnderstood: number; hasDrafter: number }[];
}

export interface Requirement {
  kind: "feature" | "limit" | "language" | "subgroups" | "other";
  name: string;
  least: number;
  most: number;
}

export interface Binding {
  buffer: number;
  writable: number;
  offset: number;
  size: number;
}

export interface Step {
  kernel: number;
  firstBinding: number;
  groups: [number, number, number];
  parameters: number[];
}

export interface Program {
  name: string;
  steps: Step[];
  /** Only a self-test has it. */
  expected?: Uint8Array;
}

export interface Field {
  buffer: number;
  offset: number;
}

export interface Variant {
  name: string;
  requirements: Requirement[];
  /** Weights have a `start` in the pack. A buffer that is not needed has a size of 0. */
  buffers: { size: number; start?: number }[];
  kernels: { name: string; code: string; bindingCount: number }[];
  bindings: Binding[];
  programs: Program[];
  report: Field;
  logits: Field;
}

export interface Logprob {
  token: number;
  logprob: number;
}

export interface Token extends Logprob {
  top: Logprob[];
  logits?: Uint8Array;
}

export interface Outcome {
  reason: import("./ingot.js").FinishReason;
  content: string;
  reasoning: string;
  calls: { id: string; name: string; arguments: string }[];
  prompt: number;
  cached: number;
  generated: number;
  reasoningTokens: number;
  drafted: number;
  accepted: number;
  passes: number;
}

export type Addition =
  | { type: "reasoning" | "content"; text: string }
  | { type: "call"; text: string; index: number; id: string }
  | { type: "arguments"; text: string; index: number };

export type ReplyEvent =
  | { type: "pending" }
  | { type: "other" }
  | { type: "prompt"; total: number; cache: number; processed: number }
  | ({ type: "token" } & Token)
  | Addition
  | ({ type: "done" } & Outcome);

/** Each export's arguments and result. */
export interface Exports {
  open_pack(size: number): void;
  describe_pack(): Pack;
  describe_variant(index: number, context: number, speculation: number): Variant;
  describe_token(token: number): { bytes: Uint8Array };
  start_session(variant: number, context: number, speculation: number, isOnCpu: boolean): void;
  create_reply(
    json: number,
    size: number,
    isRaw: boolean,
    wantsLogits: boolean,
    seed: number,
    localSeconds: number,
  ): { reply: number; n: number };
  start_reply(reply: number, index: number): void;
  poll_reply(reply: number): ReplyEvent;
  free_reply(reply: number): void;
  cancel(): void;
}
