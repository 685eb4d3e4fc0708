// A backtracking matcher. Its stack is in the Vm's memory, so a long string cannot overflow the host's.
#include "runtime/embedded/chat/schema/regex.h"

#define ANYWHERE UINT32_MAX

// A repetition of a group, which is under way or has been captured.
typedef struct Visit {
  const Term *group;
  uint32_t count; // repetitions before it
  uint32_t start, end;
  const struct Visit *older;
} Visit;

// A way of matching that is still to be tried: `term` has been repeated `count` times, up to `at`.
typedef struct {
  const Term *term; // NULL at the end of a branch
  uint32_t count, at;
  const Visit *open, *captured;
} Thread;

typedef struct {
  Vm vm;
  Value string;
  Thread *threads;
  uint32_t count, capacity;
} Search;

static void push(Search *search, Thread thread) {
  Thread *threads =
      vm_reserve(&search->vm, search->threads, search->count, 1, &search->capacity, sizeof thread);
  if (!threads) return;
  search->threads = threads;
  threads[search->count++] = thread;
}

static const Visit *keep(Search *search, Visit visit) {
  Visit *kept = vm_allocate(&search->vm, 1, sizeof visit);
  if (kept) *kept = visit;
  return kept;
}

static bool is_in_set(Search *search, const CharacterSet *set, uint32_t code) {
  vm_spend(&search->vm, set->count / 8);
  for (uint32_t i = 0; i < set->count; i++)
    if (code >= set->ranges[i].first && code <= set->ranges[i].last) return !set->is_negated;
  return set->is_negated;
}

static bool is_word_at(const Search *search, uint32_t at) {
  uint32_t code = at < search->string.count ? code_of(search->string.chars[at]) : 0;
  return is_digit(code) || code == '_' || (code >= 'a' && code <= 'z') || (code >= 'A' && code <= 'Z');
}

static bool matches(Search *search, const Term *group, uint32_t start, uint32_t end, const Visit *captured);

static bool looks_behind(Search *search, const Thread *thread) {
  for (uint32_t start = thread->at + 1; start-- && !search->vm.status;)
    if (matches(search, thread->term, start, thread->at, thread->captured)) return true;
  return false;
}

static bool repeats_capture(Search *search, Thread *thread) {
  const Visit *visit = thread->captured;
  while (visit && visit->group != thread->term->referent && vm_spend(&search->vm, 1)) visit = visit->older;
  if (!visit) return true;
  uint32_t start = thread->at, size = visit->end - visit->start;
  thread->at += size;
  return size <= search->string.count - start &&
         value_equal(&search->vm, string_slice(search->string, visit->start, visit->end),
                     string_slice(search->string, start, thread->at));
}

// Moves past one repetition of a term that is no group.
static bool advance(Search *search, Thread *thread) {
  const Term *term = thread->term;
  uint32_t at = thread->at, size = search->string.count;
  switch (term->kind) {
  case TERM_SET:
    return at < size && is_in_set(search, &term->set, code_of(search->string.chars[thread->at++]));
  case TERM_BACKREFERENCE:
    return repeats_capture(search, thread) && (thread->at > at || thread->count < term->least);
  case TERM_START: return at == 0;
  case TERM_END: return at == size;
  case TERM_WORD_BOUNDARY: return (is_word_at(search, at - 1) != is_word_at(search, at)) != term->is_negated;
  case TERM_LOOKAHEAD: return matches(search, term, at, ANYWHERE, thread->captured) != term->is_negated;
  default: return looks_behind(search, thread) != term->is_negated;
  }
}

static void push_branches(Search *search, const Term *group, Thread thread) {
  for (const Branch *branch = group->branches; branch && vm_spend(&search->vm, 1); branch = branch->other)
    push(search, (Thread){branch->first, 0, thread.at, thread.open, thread.captured});
}

// The last thread to be pushed is tried first, which makes repeats greedy.
static void continue_term(Search *search, Thread thread) {
  const Term *term = thread.term;
  if (thread.count >= term->least)
    push(search, (Thread){term->next, 0, thread.at, thread.open, thread.captured});
  if (thread.count == term->most) return;
  if (term->kind == TERM_GROUP) {
    thread.open = keep(search, (Visit){term, thread.count, thread.at, .older = thread.open});
    push_branches(search, term, thread);
  } else if (advance(search, &thread)) {
    thread.count++;
    push(search, thread);
  }
}

static void close_group(Search *search, Thread thread) {
  Visit visit = *thread.open;
  if (thread.at == visit.start && visit.count >= visit.group->least) return; // it would loop for ever
  if (visit.group->is_referenced)
    thread.captured = keep(search, (Visit){visit.group, 0, visit.start, thread.at, thread.captured});
  push(search, (Thread){visit.group, visit.count + 1, thread.at, visit.older, thread.captured});
}

static bool matches(Search *search, const Term *group, uint32_t start, uint32_t end, const Visit *captured) {
  uint32_t base = search->count;
  bool is_found = false;
  push_branches(search, group, (Thread){.at = start, .captured = captured});
  while (!is_found && search->count > base && vm_spend(&search->vm, 1)) {
    Thread thread = search->threads[--search->count];
    if (thread.term)
      continue_term(search, thread);
    else if (thread.open)
      close_group(search, thread);
    else
      is_found = end == ANYWHERE || end == thread.at;
  }
  search->count = base;
  return is_found;
}

bool regex_search(Vm *vm, const Term *regex, Value string) {
  Search search = {vm_fork(vm), string};
  bool is_found = false;
  for (uint32_t start = 0; start <= string.count && !is_found && !search.vm.status; start++)
    is_found = matches(&search, regex, start, ANYWHERE, NULL);
  vm->steps_left = search.vm.steps_left;
  vm_join(vm, &search.vm);
  return is_found;
}
