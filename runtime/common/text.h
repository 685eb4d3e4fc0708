// Reads text as people save it. It comes out as UTF-8 with "\n" line ends, whether it had a byte order mark,
// was UTF-16, or ended its lines with CRLF or CR.
#pragma once

#include <iconv.h>
#include <stdbool.h>
#include <stddef.h>

enum { TEXT_MAX_SIZE = 256 << 20 };

// Set `descriptor`, and leave the rest zero. A pipe or a socket is waited for, however long it takes.
typedef struct {
  int descriptor;
  bool is_verbatim;    // keeps line ends and NULs, which are otherwise refused
  const char *problem; // why reading failed, to follow "cannot read NAME: "

  // The rest is private.
  char raw[1 << 16]; // read, and not yet decoded
  size_t raw_size;
  char *text; // decoded; the first `taken` bytes have been given out
  size_t size, capacity, taken;
  iconv_t converter;
  bool knows_encoding, is_utf16, follows_cr, has_ended;
} TextReader;

// All that is left, with a NUL after it; or NULL after a problem. The caller frees it.
char *text_read_rest(TextReader *reader, size_t *size);

// The next line without its ending, as soon as it is whole; or NULL at the end or after a problem. The caller
// frees it.
char *text_read_line(TextReader *reader);

// Leaves the descriptor open.
void text_reader_free(TextReader *reader);

// All of a file, as text_read_rest gives it.
char *text_read_file(const char *path, size_t *size, const char **problem);
