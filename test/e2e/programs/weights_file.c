//===- weights_file.c - A model whose weights are in a file ---------------===//
//
// With no arguments, or a path for the option, prints the first output or the
// error. With "share" and the file, checks how instances share its mapping.
//
//===----------------------------------------------------------------------===//

#include "check.h"

#include <kiln/runtime.h>

#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

extern const kiln_model dense_model;

static float call(kiln_instance *instance) {
  const float x[4] = {1, 1, 1, 1};
  const int64_t rows = 1;
  const void *inputs[] = {x}, *product = NULL;
  CHECK_OK(kiln_call(instance, 0, &rows, inputs, NULL));
  CHECK_OK(kiln_output(instance, 1, &product, NULL));
  return *(const float *)product;
}

static int count_mappings(void) {
  FILE *maps = fopen("/proc/self/maps", "r");
  CHECK(maps);
  int count = 0;
  for (char line[4096]; fgets(line, sizeof line, maps);)
    count += strstr(line, ".weights") != NULL;
  fclose(maps);
  return count;
}

static float expected;

static void *cycle(void *unused) {
  for (int i = 0; i < 50; ++i) {
    kiln_instance *instance = NULL;
    CHECK_OK(kiln_create(&dense_model, NULL, &instance));
    CHECK(call(instance) == expected);
    kiln_destroy(instance);
  }
  return unused;
}

static void share(const char *path) {
  kiln_instance *first = NULL, *second = NULL;
  CHECK_OK(kiln_create(&dense_model, NULL, &first));
  expected = call(first);
  kiln_destroy(first);

  pthread_t threads[3];
  for (int i = 0; i < 3; ++i)
    CHECK(pthread_create(&threads[i], NULL, cycle, NULL) == 0);
  for (int i = 0; i < 3; ++i)
    CHECK(pthread_join(threads[i], NULL) == 0);
  CHECK(count_mappings() == 0);

  CHECK_OK(kiln_create(&dense_model, NULL, &first));
  CHECK(unlink(path) == 0);
  CHECK_OK(kiln_create(&dense_model, NULL, &second));
  CHECK(count_mappings() == 1);
  kiln_destroy(first);
  CHECK(call(second) == expected);
  if (fork() == 0) {
    cycle(NULL);
    _exit(call(second) != expected);
  }
  int status = -1;
  CHECK(wait(&status) > 0 && status == 0);
  kiln_destroy(second);
  CHECK(count_mappings() == 0);
  CHECK(kiln_create(&dense_model, NULL, &first) == KILN_IO_ERROR && !first);
}

int main(int argc, char **argv) {
  if (argc == 3) {
    share(argv[2]);
    return 0;
  }
  kiln_options *options = NULL;
  kiln_instance *instance = NULL;
  CHECK_OK(kiln_options_create(&options));
  CHECK_OK(kiln_options_set_weights_path(options, argv[1]));
  int status = kiln_create(&dense_model, options, &instance);
  if (status == KILN_OK)
    printf("%.4f", call(instance));
  else
    printf("%s", kiln_error());
  kiln_destroy(instance);
  kiln_options_destroy(options);
  return status;
}
