//===- header.c - Parsing the header of a safetensors file ----------------===//
//
// The header is JSON of one fixed shape, so nothing here recurses. Each static
// function that returns bool returns false if the text is not what it expects.
//
//===----------------------------------------------------------------------===//

#include "header.h"

#include "format.h"

#include <stdlib.h>
#include <string.h>

typedef struct parser {
  kiln_header *header;
  char *next; ///< The text ends with a NUL, which matches nothing.
  int64_t *free_number;
} parser;

static void skip_space(parser *in) { in->next += strspn(in->next, " \t\r\n"); }

static bool take(parser *in, char expected) {
  skip_space(in);
  if (*in->next != expected)
    return false;
  ++in->next;
  return true;
}

/// The position of `c` in `choices`, or -1.
static int find_character(const char *choices, char c) {
  const char *found = c ? strchr(choices, c) : NULL;
  return found ? (int)(found - choices) : -1;
}

/// Reads "\uXXXX".
static bool take_code_unit(parser *in, uint32_t *unit) {
  if (in->next[0] != '\\' || in->next[1] != 'u')
    return false;
  in->next += 2;
  *unit = 0;
  for (int i = 0; i < 4; ++i) {
    int digit = find_character("0123456789abcdef0123456789ABCDEF", *in->next);
    if (digit < 0)
      return false;
    *unit = *unit * 16 + digit % 16;
    ++in->next;
  }
  return true;
}

/// Decodes one escape to UTF-8 at `*out`, which is never longer than it.
static bool take_escape(parser *in, char **out) {
  int simple = find_character("\"\\/bfnrt", in->next[1]);
  if (simple >= 0) {
    in->next += 2;
    *(*out)++ = "\"\\/\b\f\n\r\t"[simple];
    return true;
  }
  uint32_t code = 0, low = 0;
  if (!take_code_unit(in, &code) || code == 0)
    return false;
  if (code >> 10 == 0xD800 >> 10) {
    if (!take_code_unit(in, &low) || low >> 10 != 0xDC00 >> 10)
      return false;
    code = 0x10000 + ((code & 0x3FF) << 10) + (low & 0x3FF);
  }
  static const unsigned char leads[] = {0, 0xC0, 0xE0, 0xF0};
  int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  *(*out)++ = (char)(leads[more] | code >> 6 * more);
  while (more--)
    *(*out)++ = (char)(0x80 | (code >> 6 * more & 0x3F));
  return true;
}

static bool take_string(parser *in, const char **string) {
  if (!take(in, '"'))
    return false;
  char *out = in->next;
  *string = out;
  while (*in->next != '"') {
    if (!*in->next)
      return false;
    if (*in->next != '\\')
      *out++ = *in->next++;
    else if (!take_escape(in, &out))
      return false;
  }
  ++in->next;
  *out = '\0';
  return true;
}

/// Reads a list of whole numbers that are not negative.
static bool take_numbers(parser *in, const int64_t **numbers, int64_t *count) {
  *numbers = in->free_number;
  *count = 0;
  if (!take(in, '['))
    return false;
  if (take(in, ']'))
    return true;
  do {
    skip_space(in);
    size_t digits = strspn(in->next, "0123456789");
    if (digits == 0 || digits > 18)
      return false;
    *in->free_number++ = strtoll(in->next, &in->next, 10);
    ++*count;
  } while (take(in, ','));
  return take(in, ']');
}

/// Reads an object, leaving the value of each key to `take_value`.
static bool take_object(parser *in,
                        bool (*take_value)(parser *, const char *)) {
  if (!take(in, '{'))
    return false;
  if (take(in, '}'))
    return true;
  do {
    const char *key = NULL;
    if (!take_string(in, &key) || !take(in, ':') || !take_value(in, key))
      return false;
  } while (take(in, ','));
  return take(in, '}');
}

static bool take_pair(parser *in, const char *key) {
  kiln_header_pair *pair = &in->header->metadata[in->header->metadata_count++];
  pair->key = key;
  return take_string(in, &pair->value);
}

static bool take_field(parser *in, const char *key) {
  kiln_header_tensor *tensor = &in->header->tensors[in->header->tensor_count];
  if (strcmp(key, "dtype") == 0)
    return take_string(in, &tensor->type);
  if (strcmp(key, "shape") == 0)
    return take_numbers(in, &tensor->shape, &tensor->rank);
  const int64_t *range = NULL;
  int64_t count = 0;
  if (strcmp(key, "data_offsets") != 0 || !take_numbers(in, &range, &count) ||
      count != 2)
    return false;
  tensor->begin = range[0];
  tensor->end = range[1];
  return true;
}

static bool take_entry(parser *in, const char *key) {
  if (strcmp(key, KILN_METADATA_KEY) == 0)
    return take_object(in, take_pair);
  kiln_header_tensor *tensor = &in->header->tensors[in->header->tensor_count];
  *tensor = (kiln_header_tensor){.name = key, .end = -1};
  if (!take_object(in, take_field))
    return false;
  ++in->header->tensor_count;
  return tensor->type && tensor->shape && tensor->begin <= tensor->end;
}

/// Of equal keys, the first in the text comes first.
static int compare_pairs(const void *first, const void *second) {
  const char *a = ((const kiln_header_pair *)first)->key;
  const char *b = ((const kiln_header_pair *)second)->key;
  int order = strcmp(a, b);
  return order ? order : (a > b) - (a < b);
}

int kiln_header_parse(kiln_header *header, const char *json, int64_t bytes) {
  // A brace comes before each tensor's name, a colon after each pair's key, and
  // a bracket or comma before each number, which bounds how many there are.
  size_t tensors = 1, pairs = 1, numbers = 1;
  for (int64_t i = 0; i < bytes; ++i) {
    tensors += json[i] == '{';
    pairs += json[i] == ':';
    numbers += json[i] == '[' || json[i] == ',';
  }
  *header =
      (kiln_header){.text = calloc(bytes + 1, 1),
                    .numbers = calloc(numbers, sizeof(int64_t)),
                    .tensors = calloc(tensors, sizeof(kiln_header_tensor)),
                    .metadata = calloc(pairs, sizeof(kiln_header_pair))};
  if (!header->text || !header->numbers || !header->tensors ||
      !header->metadata)
    return KILN_OUT_OF_MEMORY;
  memcpy(header->text, json, bytes);
  parser in = {header, header->text, header->numbers};
  if (!take_object(&in, take_entry))
    return KILN_BAD_FILE;
  qsort(header->metadata, header->metadata_count, sizeof(kiln_header_pair),
        compare_pairs);
  skip_space(&in);
  return in.next == header->text + bytes ? KILN_OK : KILN_BAD_FILE;
}

void kiln_header_free(kiln_header *header) {
  free(header->text);
  free(header->numbers);
  free(header->tensors);
  free(header->metadata);
}

/// As strcmp, with the text that is `prefix` and then `name`.
static int compare_key(const char *key, const char *prefix, const char *name) {
  size_t length = strlen(prefix);
  int order = strncmp(key, prefix, length);
  return order ? order : strcmp(key + length, name);
}

const char *kiln_header_find(const kiln_header *header, const char *prefix,
                             const char *name) {
  const char *value = NULL;
  for (int64_t low = 0, high = header->metadata_count; low < high;) {
    int64_t middle = (low + high) / 2;
    int order = compare_key(header->metadata[middle].key, prefix, name);
    if (order == 0)
      value = header->metadata[middle].value;
    if (order < 0)
      low = middle + 1;
    else
      high = middle;
  }
  return value;
}
