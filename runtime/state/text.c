//===- text.c - Text that is built in memory ------------------------------===//

#include "text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/// Makes room for `bytes` more and a NUL. Returns false once the text failed.
static bool make_room(kiln_text *text, int64_t bytes) {
  if (text->has_failed || text->bytes + bytes < text->capacity)
    return !text->has_failed;
  int64_t capacity = 2 * (text->bytes + bytes + 1);
  char *data = realloc(text->data, capacity);
  if (!data) {
    text->has_failed = true;
    return false;
  }
  text->data = data;
  text->capacity = capacity;
  return true;
}

void kiln_text_add(kiln_text *text, const char *format, ...) {
  for (int64_t bytes = 0; make_room(text, bytes);) {
    int64_t room = text->capacity - text->bytes;
    va_list arguments;
    va_start(arguments, format);
    bytes = vsnprintf(text->data + text->bytes, room, format, arguments);
    va_end(arguments);
    text->has_failed = bytes < 0;
    if (bytes >= 0 && bytes < room) {
      text->bytes += bytes;
      return;
    }
  }
}

static void add_character(kiln_text *text, char character) {
  if (make_room(text, 1))
    text->data[text->bytes++] = character;
}

void kiln_text_add_string(kiln_text *text, const char *string) {
  add_character(text, '"');
  for (; *string; ++string) {
    if (*string == '"' || *string == '\\')
      add_character(text, '\\');
    if ((unsigned char)*string < ' ')
      kiln_text_add(text, "\\u%04x", *string);
    else
      add_character(text, *string);
  }
  add_character(text, '"');
}
