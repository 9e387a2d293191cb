//===- unload.c - Opens, runs and closes the MLP's library ----------------===//

#include "check.h"

#include <kiln/runtime.h>

#include <dlfcn.h>
#include <unistd.h>

#define FIND(function) ((__typeof__(function) *)dlsym(library, #function))

enum { ROWS = 4096 };
static float x[ROWS][32];

int main(int argc, char **argv) {
  CHECK(argc == 2);
  for (int round = 0; round < 3; ++round) {
    void *library = dlopen(argv[1], RTLD_NOW);
    CHECK(library);
    kiln_instance *instance;
    const int64_t rows = ROWS;
    const void *inputs[] = {x};
    CHECK(FIND(kiln_create)(dlsym(library, "mlp_model"), NULL, &instance) ==
          KILN_OK);
    CHECK(FIND(kiln_call)(instance, 0, &rows, inputs, NULL) == KILN_OK);
    CHECK(count_threads() > 1);
    FIND(kiln_destroy)(instance);
    CHECK(dlclose(library) == 0);
    CHECK(!dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
    // A joined thread stays listed for a moment.
    for (int tries = 0; count_threads() > 1; ++tries) {
      CHECK(tries < 10000);
      usleep(1000);
    }
  }
  return 0;
}
