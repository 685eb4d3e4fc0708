// Each term is built on top of all that follows it, so that a lookahead can be intersected with that.
#include "runtime/embedded/chat/grammar/pattern.h"

#include "runtime/embedded/chat/grammar/characters.h"

enum { MAX_LOOKAHEAD_PAIRS = 2048 };

typedef struct {
  Grammar *grammar;
  Part end;
  Part close;       // the string ends here
  Part anything;    // it may go on
  bool is_first;    // no character comes before
  bool is_repeated; // so what follows is not known yet
  bool is_counted;  // so it must return to its repeat
} Context;

static Part term_part(Context context, const Term *term, Part next);

static Part branches_part(Context context, const Term *group, Part next) {
  Part all = PART_NEVER;
  for (const Branch *branch = group->branches; branch && vm_spend(&context.grammar->vm, 1);
       branch = branch->other) {
    if (branch->first && branch->first->kind == TERM_START && !context.is_first) continue;
    Part part = next;
    for (const Term *term = branch->last; term && vm_spend(&context.grammar->vm, 1); term = term->previous)
      part = term_part(context, term, part);
    all = grammar_either(context.grammar, all, part);
  }
  return all;
}

static Part once_part(Context context, const Term *term, Part next) {
  switch (term->kind) {
  case TERM_SET: return string_character(context.grammar, &term->set, next);
  case TERM_GROUP: return branches_part(context, term, next);
  case TERM_BACKREFERENCE: return branches_part(context, term->referent, next);
  case TERM_START: return context.is_first ? next : PART_NEVER;
  case TERM_END: return context.is_counted ? next : context.close;
  case TERM_LOOKAHEAD:
    if (context.is_repeated) return next;
    Part ahead = branches_part(context, term, context.anything);
    return part_narrow(context.grammar, next, ahead, term->is_negated, MAX_LOOKAHEAD_PAIRS, context.end);
  default: return next;
  }
}

static Part term_part(Context context, const Term *term, Part next) {
  Grammar *grammar = context.grammar;
  context.is_first &= term->is_leading;
  if (term->most == 1)
    return grammar_either(grammar, once_part(context, term, next), term->least ? PART_NEVER : next);
  context.is_repeated = true;
  // With nothing to count, plain jumps make fewer states.
  if (term->least <= 1 && term->most == UNBOUNDED) {
    Part again = grammar_declare(grammar), body = once_part(context, term, again);
    grammar_define(grammar, again, grammar_either(grammar, body, next));
    return term->least ? body : again;
  }
  context.is_counted = true;
  Part rule = rule_declare(grammar);
  grammar_define(grammar, rule, once_part(context, term, rule_end(rule)));
  return part_repeat(grammar, rule, term->can_be_empty ? 0 : term->least, term->most, next);
}

Part pattern_part(Grammar *grammar, Value pattern, const char *quote, Part end) {
  const char *problem;
  Vm scratch = vm_fork(&grammar->vm);
  const Term *regex = regex_parse(&scratch, pattern, true, &problem);
  Context context = {grammar, end, part_literal(grammar, quote, end)};
  context.anything = part_repeat(grammar, grammar->character, 0, UNBOUNDED, context.close);
  Part part = PART_NEVER;
  if (regex) {
    Part later = branches_part(context, regex, context.anything);
    context.is_first = true;
    part = branches_part(context, regex, context.anything);
    part = grammar_either(grammar, part, part_repeat(grammar, grammar->character, 1, UNBOUNDED, later));
  }
  vm_join(&grammar->vm, &scratch);
  return part_literal(grammar, quote, part);
}
