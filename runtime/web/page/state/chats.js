// The chats, which one is open, and keeping them stored and the same in every tab.
import { counted } from "../text/format.js";
import { changed } from "./changes.js";
import { dismiss, notify } from "./notices.js";
import { keysFrom, read, write } from "./storage.js";
/** @import { Chat, Turn } from "../types.js" */

const PREFIX = "ingot-chat:";
const SAVE_DELAY_MS = 400;
const DRAFT = "the draft"; // no turn has this id

/** Pages on plain HTTP have no crypto.randomUUID. */
export const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

/** @returns {Chat} */
const blankChat = () => ({ id: newId(), updated: Date.now(), draft: "", turns: [] });

/** @type {Map<string, Chat>} */
const chats = new Map();
/** @type {Map<string, Set<string>>} by a chat's id, its parts that have changed here: turns' ids, and DRAFT */
const unsaved = new Map();
/** @type {Map<string, Map<string, number>>} by a chat's id, the number of this tab's last save of each part */
const saved = new Map();
const TAB = newId();
let saveCount = 0;
let timer = 0;

export let current = blankChat();

/** @param {Chat} chat */
const isBlank = ({ draft, turns }) => !draft && !turns.length;

/** @param {Chat} chat */
export const titleOf = ({ draft, turns }) =>
  (turns[0]?.question ?? draft).trim().slice(0, 80).replace(/\s+/g, " ") || "New chat";

/** The latest first. */
export const listChats = () =>
  [...chats.values()].filter((chat) => !isBlank(chat)).sort((a, b) => b.updated - a.updated);

// Storing

/** @param {string} id */
function remove(id) {
  saved.delete(id);
  return write(PREFIX + id, null);
}

/** @param {Chat} chat @param {Set<string>} parts those that have changed here */
function store(chat, parts) {
  chat.saves = { ...chat.saves, [TAB]: ++saveCount };
  if (!write(PREFIX + chat.id, chat)) return false;
  const numbers = saved.get(chat.id) ?? new Map();
  for (const part of parts) numbers.set(part, saveCount);
  saved.set(chat.id, numbers);
  return true;
}

function save() {
  clearTimeout(timer);
  timer = 0;
  for (const [id, parts] of unsaved) {
    const chat = chats.get(id);
    if (chat && !isBlank(chat) ? store(chat, parts) : remove(id)) unsaved.delete(id);
  }
}

/** @param {Chat} chat @param {string} part */
function saveSoon({ id }, part) {
  unsaved.set(id, (unsaved.get(id) ?? new Set()).add(part));
  timer ||= setTimeout(save, SAVE_DELAY_MS);
}

/** @param {any} record @returns {record is Chat} */
function isChat(record) {
  const isTurn = (/** @type {any} */ turn) =>
    ["id", "question", "answer", "reasoning"].every((key) => typeof turn?.[key] === "string");
  return typeof record?.draft === "string" && Array.isArray(record.turns) && record.turns.every(isTurn);
}

/** Gives `stored` this tab's state of one part. @param {Chat} stored @param {Chat} own @param {string} part */
function keep(stored, own, part) {
  if (part === DRAFT) return void (stored.draft = own.draft);
  const index = stored.turns.findIndex(({ id }) => id === part);
  stored.turns.splice(index < 0 ? Infinity : index, 1, ...own.turns.filter(({ id }) => id === part));
}

/** Takes a chat from the store, keeping what has changed here since. False if it is unreadable. @param {string} id */
function adopt(id) {
  const [stored, own] = [read(PREFIX + id), chats.get(id)];
  if (stored === null && own && !unsaved.has(id)) Object.assign(own, { draft: "", turns: [] });
  if (stored === null) saved.delete(id);
  if (!isChat(stored)) return stored === null;
  // The store has no locks, so another tab can write over a save before it has seen it.
  for (const [part, number] of saved.get(id) ?? [])
    if (own && number > (stored.saves?.[TAB] ?? 0)) saveSoon(own, part);
  if (own) for (const part of unsaved.get(id) ?? []) keep(stored, own, part);
  chats.set(id, Object.assign(own ?? stored, stored, { id }));
  return true;
}

function adoptAll() {
  const ids = new Set([...chats.keys(), ...keysFrom(PREFIX).map((key) => key.slice(PREFIX.length))]);
  return [...ids].filter((id) => !adopt(id)).length;
}

/** Opens the chat that this tab last showed, or else the latest. */
export function openChats() {
  const unreadable = adoptAll();
  if (unreadable) {
    const text = `${counted(unreadable, "saved chat")} could not be opened, being damaged or from a newer page. Nothing was deleted.`;
    notify("opening", { text });
  }
  const shown = history.state?.chat;
  openChat(shown ? chats.get(shown) : listChats()[0]);

  addEventListener("pagehide", save);
  document.addEventListener("visibilitychange", save);
  addEventListener("pageshow", ({ persisted }) => {
    if (persisted) adoptAll();
    changed();
  });
  addEventListener("storage", ({ key }) => {
    if (key?.startsWith(PREFIX)) adopt(key.slice(PREFIX.length));
    changed();
  });
}

// Changing

export function openChat(chat = blankChat()) {
  chats.set(chat.id, (current = chat));
  history.replaceState({ chat: chat.id }, "");
  dismiss("message", "undo");
}

/** @param {Chat} chat */
export function deleteChat(chat) {
  const wasOpen = chat === current;
  chats.delete(chat.id);
  remove(chat.id);
  save(); // there may be room now for what did not fit
  if (wasOpen) openChat();
  const run = () => {
    openChat(chat);
    saveSoon(chat, DRAFT);
  };
  notify("undo", { text: "The chat was deleted.", action: { label: "Undo", run } });
}

/** @param {Chat} chat @param {string} draft */
export function setDraft(chat, draft) {
  chat.draft = draft;
  if (!chat.turns.length) chat.updated = Date.now();
  saveSoon(chat, DRAFT);
  changed();
}

/** Adds the turn, or replaces the one with its id. The caller says when to draw it. @param {Chat} chat @param {Turn} turn */
export function putTurn(chat, turn) {
  const index = chat.turns.findIndex(({ id }) => id === turn.id);
  if (index < 0) chat.updated = Date.now();
  chat.turns[index < 0 ? chat.turns.length : index] = turn;
  saveSoon(chat, turn.id);
}

/** Moves a turn's message back into the box, before whatever has been typed since. @param {Chat} chat @param {Turn} turn */
export function takeBack(chat, turn) {
  chat.turns = chat.turns.filter(({ id }) => id !== turn.id);
  saveSoon(chat, turn.id);
  setDraft(chat, [turn.question, chat.draft].filter(Boolean).join("\n\n"));
}
