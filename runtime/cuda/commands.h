//===- commands.h - Lists of work for a GPU, and their replay -------------===//
//
// Launches and copies within a GPU are collected until something else must come
// after them. A list that has been seen before becomes a CUDA graph, which one
// call of the driver starts. Transfers stay outside, so a graph does not depend
// on the caller's addresses. Graphs are built node by node, since capturing a
// stream would make other threads' calls to the driver fail.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_RUNTIME_CUDA_COMMANDS_H
#define KILN_RUNTIME_CUDA_COMMANDS_H

#include "program.h"

enum {
  KILN_MAX_GRAPHS = 256,
  /// How many lists are remembered after being seen once.
  KILN_MAX_SEEN = 512
};

/// Each command is its kernel, its size, a count and that many arguments.
typedef struct kiln_list {
  int64_t *words;
  int64_t word_count, command_count;
} kiln_list;

typedef struct kiln_graph {
  uint64_t hash;
  kiln_list list;
  /// Null if the driver could not make it.
  kiln_cu_executable executable;
  int64_t last_call;
} kiln_graph;

typedef struct kiln_commands {
  const kiln_abi_gpu *gpu;
  const kiln_device *device;
  kiln_cu_stream stream;
  bool uses_graphs;
  kiln_list pending;
  int64_t capacity;
  /// The number of calls that have ended.
  int64_t call;
  int64_t graph_count, node_count, seen_count;
  kiln_graph graphs[KILN_MAX_GRAPHS];
  uint64_t seen[KILN_MAX_SEEN];
} kiln_commands;

/// Gives the pending list room for any one command.
void kiln_commands_init(kiln_session *session, kiln_commands *commands);

void kiln_commands_launch(kiln_session *session, kiln_commands *commands,
                          int64_t kernel, int64_t blocks,
                          const int64_t *arguments, int64_t count);
void kiln_commands_copy(kiln_session *session, kiln_commands *commands,
                        const void *target, const void *source, int64_t bytes);

/// Hands what is pending to the stream, or drops it if the session has failed.
void kiln_commands_flush(kiln_session *session, kiln_commands *commands);

/// Destroys the graphs, which must not outlive the memory that they name.
void kiln_commands_forget(kiln_session *session, kiln_commands *commands);

#endif // KILN_RUNTIME_CUDA_COMMANDS_H
