import type { ChatCompletionChunk, ChatRequest } from "../package/ingot.js";

/** A message and its reply. Turns and chats are stored, so a change to them needs a version in storage.js. */
export interface Turn {
  id: string;
  question: string;
  answer: string;
  reasoning: string;
  /** A reply is "stopped" while it is written, which is right if the page closes first. */
  ending: "done" | "stopped" | "limit" | "full" | "failed";
  problem?: Problem;
  model?: string;
  /** How many of the first turns the model was not given. */
  leftOut?: number;
  tokens?: number;
  tokensPerSecond?: number;
}

export interface Chat {
  id: string;
  /** In milliseconds since 1970. */
  updated: number;
  draft: string;
  turns: Turn[];
  /** By a tab's id, the number of its last save that this record holds. */
  saves?: Record<string, number>;
}

/** What is left out is the model's to choose. */
export interface Settings {
  system?: string;
  think?: boolean;
  temperature?: number;
  top_p?: number;
  top_k?: number;
  repetition_penalty?: number;
  max_tokens?: number;
}

/** A failure, in words for the user. */
export interface Problem {
  title: string;
  advice: string;
  /** The control that leads on from it. */
  remedy: "retry" | "restart" | "shorten" | "address" | "key";
  /** The error's own message. */
  detail: string;
}

export interface Notice {
  text: string;
  isError?: boolean;
  action?: { label: string; run(): void };
}

export interface Model {
  name: string;
  context: number;
  /** Where it runs, and so where messages go. */
  place: string;
  privacy: string;
  facts: [label: string, value: string][];
}

/** The engine in this browser, or a server's. Its errors have the `code` and `reason` of an IngotError. */
export interface Backend {
  describe(signal: AbortSignal): Promise<Model>;
  countTokens(request: ChatRequest, signal: AbortSignal): Promise<number>;
  stream(
    request: ChatRequest & { stream: true },
    signal: AbortSignal,
  ): Promise<AsyncIterable<ChatCompletionChunk>>;
  close(): void;
}

export type Status =
  | { phase: "loading"; text: string; progress?: number; hint?: string }
  | { phase: "asking"; text: string }
  | { phase: "failed"; problem: Problem }
  | { phase: "ready" };
