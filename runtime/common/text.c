#include "runtime/common/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NOT_TEXT "it is not UTF-8 or UTF-16 text"

enum { MARK_SIZE = sizeof BYTE_ORDER_MARK - 1 };

static bool stop(TextReader *reader, const char *problem) {
  reader->problem = problem;
  return false;
}

// A parent may have left the descriptor non-blocking.
static bool read_raw(TextReader *reader) {
  for (;;) {
    ssize_t count =
        read(reader->descriptor, reader->raw + reader->raw_size, sizeof reader->raw - reader->raw_size);
    if (count >= 0) {
      reader->raw_size += (size_t)count;
      reader->has_ended = count == 0;
      return true;
    }
    if (errno != EAGAIN && errno != EINTR) return stop(reader, strerror(errno));
    poll(&(struct pollfd){reader->descriptor, POLLIN}, 1, -1);
  }
}

// Without a byte order mark, the zero half of a first ASCII character gives UTF-16 away.
static const char *utf16_encoding(const TextReader *reader) {
  if (reader->raw_size < 2) return NULL;
  uint8_t first = (uint8_t)reader->raw[0], second = (uint8_t)reader->raw[1];
  if (first == 0xff && second == 0xfe) return "UTF-16LE";
  if (first == 0xfe && second == 0xff) return "UTF-16BE";
  if (reader->is_verbatim || !first == !second) return NULL;
  return first ? "UTF-16LE" : "UTF-16BE";
}

static bool choose_encoding(TextReader *reader) {
  reader->knows_encoding = true;
  const char *encoding = utf16_encoding(reader);
  if (!encoding) return true;
  reader->converter = iconv_open("UTF-8", encoding);
  reader->is_utf16 = (intptr_t)reader->converter != -1;
  return reader->is_utf16 || stop(reader, "it is UTF-16, which this system cannot convert");
}

// Also lets go of the text that has been given out.
static bool make_room(TextReader *reader, size_t more) {
  if (reader->taken) memmove(reader->text, reader->text + reader->taken, reader->size -= reader->taken);
  reader->taken = 0;
  if (reader->size > TEXT_MAX_SIZE) return stop(reader, "it is over the limit of 256 MiB for text");
  if (reader->size + more < reader->capacity) return true;
  size_t capacity = 2 * (reader->size + more) + 1;
  char *text = realloc(reader->text, capacity);
  if (!text) return stop(reader, strerror(ENOMEM));
  reader->text = text;
  reader->capacity = capacity;
  return true;
}

// Half a character stays in `raw` until the rest of it comes.
static bool decode(TextReader *reader) {
  char *from = reader->raw, *to = reader->text + reader->size;
  if (!reader->is_utf16) {
    memcpy(to, from, reader->raw_size);
    reader->size += reader->raw_size;
    reader->raw_size = 0;
    return true;
  }
  size_t room = reader->capacity - reader->size;
  bool is_whole = iconv(reader->converter, &from, &reader->raw_size, &to, &room) != (size_t)-1;
  if (!is_whole && (errno != EINVAL || reader->has_ended)) return stop(reader, NOT_TEXT);
  memmove(reader->raw, from, reader->raw_size);
  reader->size = (size_t)(to - reader->text);
  return true;
}

static bool normalize(TextReader *reader, size_t start) {
  char *to = reader->text + start, *end = reader->text + reader->size;
  if (memchr(to, '\0', (size_t)(end - to))) return stop(reader, NOT_TEXT ": it has a NUL byte");
  if (!reader->follows_cr && !memchr(to, '\r', (size_t)(end - to))) return true;
  for (const char *from = to; from < end; from++) {
    bool completes_crlf = reader->follows_cr && *from == '\n';
    reader->follows_cr = *from == '\r';
    if (!completes_crlf) *to++ = reader->follows_cr ? '\n' : *from;
  }
  reader->size = (size_t)(to - reader->text);
  return true;
}

// Adds to the text what one read brings.
static bool fill(TextReader *reader) {
  if (!read_raw(reader) || !make_room(reader, 2 * reader->raw_size)) return false;
  if (!reader->knows_encoding && reader->raw_size < 2 && !reader->has_ended) return true;
  size_t start = reader->size;
  return (reader->knows_encoding || choose_encoding(reader)) && decode(reader) &&
         (reader->is_verbatim || normalize(reader, start));
}

static void skip_mark(TextReader *reader) {
  if (reader->size - reader->taken >= MARK_SIZE &&
      !memcmp(reader->text + reader->taken, BYTE_ORDER_MARK, MARK_SIZE))
    reader->taken += MARK_SIZE;
}

char *text_read_rest(TextReader *reader, size_t *size) {
  while (!reader->has_ended)
    if (!fill(reader)) return NULL;
  skip_mark(reader);
  if (!make_room(reader, 0)) return NULL;
  char *text = reader->text;
  *size = reader->size;
  text[*size] = '\0';
  reader->text = NULL;
  reader->size = reader->capacity = 0;
  return text;
}

// Files that were joined have a byte order mark on a later line too.
char *text_read_line(TextReader *reader) {
  const char *end = NULL;
  for (size_t searched = 0;;) {
    size_t left = reader->size - reader->taken;
    if (left) end = memchr(reader->text + reader->taken + searched, '\n', left - searched);
    if (end || (reader->has_ended && left)) break;
    if (reader->has_ended || !fill(reader)) return NULL;
    searched = left;
  }
  skip_mark(reader);
  const char *start = reader->text + reader->taken;
  size_t size = end ? (size_t)(end - start) : reader->size - reader->taken;
  reader->taken += size + (end != NULL);
  char *line = strndup(start, size);
  if (!line) stop(reader, strerror(ENOMEM));
  return line;
}

void text_reader_free(TextReader *reader) {
  if (reader->is_utf16) iconv_close(reader->converter);
  free(reader->text);
}

char *text_read_file(const char *path, size_t *size, const char **problem) {
  TextReader reader = {open(path, O_RDONLY | O_CLOEXEC)};
  if (reader.descriptor < 0) {
    *problem = strerror(errno);
    return NULL;
  }
  char *text = text_read_rest(&reader, size);
  *problem = reader.problem;
  text_reader_free(&reader);
  close(reader.descriptor);
  return text;
}
