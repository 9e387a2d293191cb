//===- commands.c - Lists of work for a GPU, and their replay -------------===//

#include "commands.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { KERNEL, SIZE, COUNT, ARGUMENTS };

enum {
  /// The kernel of a copy, whose arguments are its target and its source.
  COPY = -1,
  /// Every driver takes 4 KiB of arguments.
  MAX_ARGUMENTS = 512,
  /// A long loop must not keep the GPU waiting for the end of the list.
  MAX_COMMANDS = 1024,
  /// In all graphs together. Each node takes some of the GPU's memory.
  MAX_NODES = 32768,
  /// A graph makes way only after so many calls without it. Building one costs
  /// more than launching its kernels, so a full cache must not churn.
  IDLE_CALLS = 1024
};

//===----------------------------------------------------------------------===//
// Handing lists to the driver
//===----------------------------------------------------------------------===//

static kiln_cu_kernel_node describe_launch(const kiln_commands *commands,
                                           int64_t *command,
                                           void *arguments[MAX_ARGUMENTS]) {
  const kiln_abi_gpu_kernel *kernel = commands->gpu->kernels[command[KERNEL]];
  for (int64_t i = 0; i < command[COUNT]; ++i)
    arguments[i] = &command[ARGUMENTS + i];
  return (kiln_cu_kernel_node){.function =
                                   commands->device->functions[command[KERNEL]],
                               .grid = {(unsigned)command[SIZE], 1, 1},
                               .block = {(unsigned)kernel->threads, 1, 1},
                               .shared_bytes = (unsigned)kernel->shared_bytes,
                               .arguments = arguments};
}

static kiln_cu_copy_node describe_copy(const int64_t *command) {
  return (kiln_cu_copy_node){
      .target = {.memory_type = KILN_CU_MEMORYTYPE_DEVICE,
                 .device = command[ARGUMENTS]},
      .source = {.memory_type = KILN_CU_MEMORYTYPE_DEVICE,
                 .device = command[ARGUMENTS + 1]},
      .bytes = command[SIZE],
      .height = 1,
      .depth = 1};
}

static void run_one_by_one(kiln_session *session,
                           const kiln_commands *commands) {
  int64_t *command = commands->pending.words;
  for (int64_t i = 0; i < commands->pending.command_count; ++i) {
    if (command[KERNEL] == COPY) {
      KILN_CU(session, copy, command[ARGUMENTS], command[ARGUMENTS + 1],
              command[SIZE], commands->stream);
    } else {
      void *arguments[MAX_ARGUMENTS];
      kiln_cu_kernel_node node = describe_launch(commands, command, arguments);
      KILN_CU(session, launch, node.function, node.grid[0], 1, 1, node.block[0],
              1, 1, node.shared_bytes, commands->stream, arguments, NULL);
    }
    command += ARGUMENTS + command[COUNT];
  }
}

/// Returns null on any failure: the list can still run one command at a time.
static kiln_cu_executable build_graph(const kiln_cu_driver *driver,
                                      const kiln_commands *commands) {
  kiln_cu_graph graph = NULL;
  if (driver->create_graph(&graph, 0) != KILN_CUDA_SUCCESS)
    return NULL;
  kiln_cu_result result = KILN_CUDA_SUCCESS;
  kiln_cu_node last = NULL;
  int64_t *command = commands->pending.words;
  for (int64_t i = 0; !result && i < commands->pending.command_count; ++i) {
    kiln_cu_node before = last;
    const kiln_cu_node *after = i ? &before : NULL;
    if (command[KERNEL] == COPY) {
      kiln_cu_copy_node node = describe_copy(command);
      result = driver->add_copy_node(&last, graph, after, i != 0, &node,
                                     commands->device->context);
    } else {
      void *arguments[MAX_ARGUMENTS];
      kiln_cu_kernel_node node = describe_launch(commands, command, arguments);
      result = driver->add_kernel_node(&last, graph, after, i != 0, &node);
    }
    command += ARGUMENTS + command[COUNT];
  }
  kiln_cu_executable executable = NULL;
  if (result == KILN_CUDA_SUCCESS)
    result = driver->instantiate_graph(&executable, graph, NULL, NULL, 0);
  driver->destroy_graph(graph);
  return result == KILN_CUDA_SUCCESS ? executable : NULL;
}

//===----------------------------------------------------------------------===//
// The cache of graphs
//===----------------------------------------------------------------------===//

static uint64_t hash_list(const kiln_list *list) {
  uint64_t hash = 0;
  for (int64_t i = 0; i < list->word_count; ++i)
    hash = ((hash << 23 | hash >> 41) ^ (uint64_t)list->words[i]) *
           UINT64_C(0x9e3779b97f4a7c15);
  return hash;
}

/// The driver lets a graph that is still running finish.
static void evict(kiln_session *session, kiln_commands *commands,
                  kiln_graph *graph) {
  if (graph->executable)
    session->driver.destroy_executable(graph->executable);
  free(graph->list.words);
  commands->node_count -= graph->list.command_count;
  *graph = commands->graphs[--commands->graph_count];
}

static bool make_room(kiln_session *session, kiln_commands *commands) {
  while (commands->graph_count == KILN_MAX_GRAPHS ||
         commands->node_count + commands->pending.command_count > MAX_NODES) {
    kiln_graph *oldest = commands->graphs;
    for (int64_t i = 1; i < commands->graph_count; ++i)
      if (commands->graphs[i].last_call < oldest->last_call)
        oldest = &commands->graphs[i];
    if (commands->call - oldest->last_call < IDLE_CALLS)
      return false;
    evict(session, commands, oldest);
  }
  return true;
}

/// Notes `hash`, and returns whether it had been noted.
static bool was_seen(kiln_commands *commands, uint64_t hash) {
  for (int64_t i = 0; i < commands->seen_count && i < KILN_MAX_SEEN; ++i)
    if (commands->seen[i] == hash)
      return true;
  commands->seen[commands->seen_count++ % KILN_MAX_SEEN] = hash;
  return false;
}

/// Returns the graph of the pending list, or null if it is to have none yet.
static kiln_graph *find_graph(kiln_session *session, kiln_commands *commands) {
  const kiln_list *list = &commands->pending;
  size_t bytes = list->word_count * sizeof(int64_t);
  uint64_t hash = hash_list(list);
  for (int64_t i = 0; i < commands->graph_count; ++i) {
    kiln_graph *graph = &commands->graphs[i];
    if (graph->hash == hash && graph->list.word_count == list->word_count &&
        memcmp(graph->list.words, list->words, bytes) == 0)
      return graph;
  }
  if (!was_seen(commands, hash) || !make_room(session, commands))
    return NULL;
  kiln_graph made = {.hash = hash, .list = *list};
  made.list.words = malloc(bytes);
  if (!made.list.words)
    return NULL;
  memcpy(made.list.words, list->words, bytes);
  made.executable = build_graph(&session->driver, commands);
  commands->node_count += list->command_count;
  commands->graphs[commands->graph_count] = made;
  return &commands->graphs[commands->graph_count++];
}

void kiln_commands_forget(kiln_session *session, kiln_commands *commands) {
  kiln_session_use(session, commands->device->context);
  while (commands->graph_count)
    evict(session, commands, commands->graphs);
}

//===----------------------------------------------------------------------===//
// The pending list
//===----------------------------------------------------------------------===//

void kiln_commands_flush(kiln_session *session, kiln_commands *commands) {
  kiln_list *list = &commands->pending;
  if (list->command_count)
    kiln_session_use(session, commands->device->context);
  if (kiln_session_ok(session)) {
    kiln_graph *graph = commands->uses_graphs && list->command_count > 1
                            ? find_graph(session, commands)
                            : NULL;
    if (graph)
      graph->last_call = commands->call;
    if (graph && graph->executable)
      KILN_CU(session, launch_graph, graph->executable, commands->stream);
    else
      run_one_by_one(session, commands);
  }
  list->word_count = list->command_count = 0;
}

void kiln_commands_init(kiln_session *session, kiln_commands *commands) {
  commands->pending.words =
      kiln_session_extend(session, NULL, &commands->capacity,
                          ARGUMENTS + MAX_ARGUMENTS, sizeof(int64_t));
}

/// Makes room for one more command. Without memory for that, the list starts
/// again: a launch must not fail, since earlier ones may have changed
/// variables.
static void lengthen(kiln_session *session, kiln_commands *commands) {
  int64_t *words =
      realloc(commands->pending.words, 2 * commands->capacity * sizeof *words);
  if (!words) {
    kiln_commands_flush(session, commands);
    return;
  }
  commands->pending.words = words;
  commands->capacity *= 2;
}

static void append(kiln_session *session, kiln_commands *commands,
                   int64_t kernel, int64_t size, const int64_t *arguments,
                   int64_t count) {
  kiln_list *list = &commands->pending;
  if (!kiln_session_ok(session) || size <= 0)
    return;
  if (list->word_count + ARGUMENTS + count > commands->capacity)
    lengthen(session, commands);
  int64_t *command = list->words + list->word_count;
  command[KERNEL] = kernel;
  command[SIZE] = size;
  command[COUNT] = count;
  for (int64_t i = 0; i < count; ++i)
    command[ARGUMENTS + i] = arguments[i];
  list->word_count += ARGUMENTS + count;
  if (++list->command_count == MAX_COMMANDS)
    kiln_commands_flush(session, commands);
}

void kiln_commands_launch(kiln_session *session, kiln_commands *commands,
                          int64_t kernel, int64_t blocks,
                          const int64_t *arguments, int64_t count) {
  if (blocks > INT32_MAX || count > MAX_ARGUMENTS)
    kiln_session_fail(session, KILN_UNSUPPORTED,
                      "kernel '%s' needs %" PRId64 " blocks and %" PRId64
                      " arguments, but a GPU takes at most %d and %d; use "
                      "smaller sizes",
                      commands->gpu->kernels[kernel]->name, blocks, count,
                      INT32_MAX, MAX_ARGUMENTS);
  append(session, commands, kernel, blocks, arguments, count);
}

void kiln_commands_copy(kiln_session *session, kiln_commands *commands,
                        const void *target, const void *source, int64_t bytes) {
  const int64_t ends[] = {(intptr_t)target, (intptr_t)source};
  append(session, commands, COPY, target == source ? 0 : bytes, ends, 2);
}
