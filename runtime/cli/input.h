// The commands' standard input. A function that fails ends the process with a message.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// All of it, as runtime/common/text.h decodes it. The caller frees the text.
char *read_input(size_t *size);

// The same, with its line ends and NULs as they are.
char *read_input_verbatim(size_t *size);

// The next line without its ending, or NULL at the end. The caller frees it.
char *read_input_line(void);

// Text from a flag, after any that was piped in or redirected; a terminal is read only if it is `wanted`.
// With no flag, it is all of standard input. The caller frees the text.
char *read_input_before(const char *flag_text, bool wanted, size_t *size);

// Reads ids such as "1,2,3" or "[1, 2, 3]", from standard input if the text is "-". The caller frees them.
uint32_t *parse_tokens(const char *text, size_t *count);
