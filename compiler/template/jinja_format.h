// Python's two ways to format a string. The string must be a literal, so it is taken apart while compiling.
#pragma once

#include "compiler/template/jinja_generator.h"

// Whether the node is 'text'.format(...), 'text' | format(...) or 'text' % values.
bool jinja_is_format(const JinjaNode *node);

// The same value, as a concatenation.
JinjaNode *jinja_expand_format(JinjaGenerator *g, const JinjaNode *node);
