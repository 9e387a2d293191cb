//===- unload.c - Opens, runs and closes the MLP's library ----------------===//

#define _GNU_SOURCE

#include "usage.h"

#include <kiln/runtime.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define FIND(function) ((__typeof__(function) *)dlsym(library, #function))

enum { ROWS = 4096, ROUNDS = 100 };
static float x[ROWS][32];
static const char *path;
static void *library;
static pthread_barrier_t turn;

static void open_library(void) {
  library = dlopen(path, RTLD_NOW);
  CHECK(library);
}

static void close_library(void) {
  void *code = dlsym(library, "kiln_create");
  CHECK(dlclose(library) == 0);
  CHECK(!dlopen(path, RTLD_NOW | RTLD_NOLOAD));
  CHECK(!dladdr(code, &(Dl_info){0}));
}

static void make_error(void) {
  CHECK(FIND(kiln_entry_count)(NULL) == -1);
  CHECK(strcmp(FIND(kiln_error)(), "the model is NULL") == 0);
}

static void use_library(bool destroys) {
  kiln_instance *instance;
  const int64_t rows = ROWS;
  const void *inputs[] = {x};
  open_library();
  CHECK(FIND(kiln_create)(dlsym(library, "mlp_model"), NULL, &instance) ==
        KILN_OK);
  CHECK(FIND(kiln_call)(instance, 0, &rows, inputs, NULL) == KILN_OK);
  CHECK(count_threads() > 1);
  make_error();
  if (destroys)
    FIND(kiln_destroy)(instance);
  close_library();
  expect_threads(1);
}

static void *outlive_library(void *result) {
  make_error();
  pthread_barrier_wait(&turn);
  pthread_barrier_wait(&turn);
  return result;
}

static pthread_key_t find_free_key(void) {
  pthread_key_t key;
  CHECK(pthread_key_create(&key, NULL) == 0 && pthread_key_delete(key) == 0);
  return key;
}

/// The first error of a library comes when not a byte is left.
static void starve(void) {
  open_library();
  __typeof__(kiln_create) *create = FIND(kiln_create);
  __typeof__(kiln_error) *get_error = FIND(kiln_error);
  const kiln_model *model = dlsym(library, "mlp_model");
  CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){measure_usage().mapped_bytes,
                                              RLIM_INFINITY}) == 0);
  static void *volatile kept;
  for (size_t bytes = 1 << 16; bytes > 0; bytes -= bytes > 1024 ? bytes / 2 : 8)
    while ((kept = malloc(bytes))) {
    }
  kiln_instance *instance;
  CHECK(create(model, NULL, &instance) == KILN_OUT_OF_MEMORY);
  CHECK(strstr(get_error(), "out of memory"));
}

int main(int argc, char **argv) {
  CHECK(argc == 2);
  path = argv[1];
  for (int round = 0; round < 10; ++round)
    use_library(/*destroys=*/true);
  pthread_key_t key = find_free_key();
  usage before = measure_usage();
  for (int round = 0; round < ROUNDS; ++round)
    use_library(/*destroys=*/true);
  expect_no_growth(before);
  for (int round = 0; round < 10; ++round)
    use_library(/*destroys=*/false);

  pthread_t thread;
  open_library();
  pthread_barrier_init(&turn, NULL, 2);
  CHECK(pthread_create(&thread, NULL, outlive_library, NULL) == 0);
  pthread_barrier_wait(&turn);
  close_library();
  pthread_barrier_wait(&turn);
  CHECK(pthread_join(thread, NULL) == 0);
  CHECK(find_free_key() == key);

  // This would run any handler that the library had left.
  int status = -1;
  pid_t child = fork();
  if (child == 0) {
    starve();
    _exit(0);
  }
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  return 0;
}
