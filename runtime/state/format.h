//===- format.h - What the writer and reader of checkpoints share ---------===//
//
// A checkpoint is a safetensors file: the length of a JSON header in 8 bytes,
// the header, and the data. docs/checkpoints.md describes what kiln adds.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_RUNTIME_STATE_FORMAT_H
#define KILN_RUNTIME_STATE_FORMAT_H

#include "kiln/runtime.h"

#define KILN_CHECKPOINT_VERSION 1

#define KILN_METADATA_KEY "__metadata__"
#define KILN_VERSION_KEY "kiln.checkpoint"
#define KILN_CHECKSUM_KEY "kiln.crc32"
#define KILN_NOTE_KEY "kiln.note"

enum { KILN_LENGTH_BYTES = 8, KILN_CHECKSUM_DIGITS = 8 };

/// The format's name for `type`: "F32".
const char *kiln_format_type_name(kiln_type type);

/// The CRC-32 of zlib, taken eight bytes at a time.
typedef struct kiln_crc {
  uint32_t tables[8][256];
  uint32_t value;
} kiln_crc;

void kiln_crc_init(kiln_crc *crc);
void kiln_crc_add(kiln_crc *crc, const void *data, int64_t bytes);

/// Fails with "cannot ACTION 'PATH': " and the text of the errno `code`.
int kiln_fail_file(const char *action, const char *path, int code);

/// Fails for lack of memory to read or write `path`.
int kiln_fail_file_memory(const char *path);

#endif // KILN_RUNTIME_STATE_FORMAT_H
