//===- main.c - Runs every case of a bundle, and prints the table ---------===//

#define _GNU_SOURCE

#include "check.h"

#include <fnmatch.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
  MAX_CASES = 256,
  /// On a GPU no case runs after this, so that the table fits in ten minutes.
  TOTAL_SECONDS = 560
};

#define EMULATOR "libkiln_emulator.so"

static bool is_recording, is_emulated;
static check_case cases[MAX_CASES];
outcome *current;

//===----------------------------------------------------------------------===//
// In the process of a case
//===----------------------------------------------------------------------===//

void set_stage(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(current->stage, sizeof current->stage, format, arguments);
  va_end(arguments);
}

void note(const char *format, ...) {
  char line[sizeof current->notes / 2];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  size_t used = strlen(current->notes);
  snprintf(current->notes + used, sizeof current->notes - used, "  %s\n", line);
}

void give_up(const char *message) {
  note("%s: %s", current->stage, message);
  exit(1);
}

void require(int status) {
  if (status != KILN_OK)
    give_up(kiln_error());
}

static void check(const check_case *spec) {
  run_case(spec, is_recording, is_emulated);
}

/// Prints the GPU, using the driver that the model of `spec` names.
static void describe_machine(const check_case *spec) {
  set_stage("finding the GPU");
  trial run = {0};
  require(kiln_session_open(&run.session, find_model(spec)));
  char name[128] = "";
  int version = 0;
  kiln_cu_device device = 0;
  CU(&run, get_version, &version);
  CU(&run, get_device, &device, 0);
  CU(&run, get_device_name, name, sizeof name - 1, device);
  printf("GPU 0 of %d: %s, with a driver for CUDA %d.%d\n\n",
         run.session.device_count, name, version / 1000, version % 1000 / 10);
  current->verdict = PASSED;
}

//===----------------------------------------------------------------------===//
// In the first process, which never opens the driver
//===----------------------------------------------------------------------===//

/// Runs `work` in a process of its own, which fills in `*current`.
static void isolate(void (*work)(const check_case *), const check_case *spec,
                    double seconds) {
  if (seconds <= 0) {
    note("no time was left; name it to run it alone");
    return;
  }
  fflush(stdout);
  pid_t child = fork();
  if (child == 0) {
    // The group includes its peer. It misses Ctrl-C, so it ends with us.
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    work(spec);
    exit(0);
  }
  if (child < 0) {
    note("cannot start a process");
    return;
  }
  int status = 0;
  pid_t ended = 0;
  for (double end = now() + seconds;
       !(ended = waitpid(child, &status, WNOHANG)) && now() < end;)
    usleep(2000);
  // One that is stuck in the driver may not end even so, and is not awaited.
  if (!ended) {
    kill(-child, SIGKILL);
    note("%s: still running after %.0f s", current->stage, seconds);
  } else if (WIFSIGNALED(status)) {
    note("%s: %s", current->stage, strsignal(WTERMSIG(status)));
  }
  if (!ended || status != 0)
    current->verdict = FAILED;
}

/// Reads the cases that match one of `patterns`, or all if there are none.
static int read_cases(char **patterns) {
  FILE *file = fopen("cases.txt", "r");
  int count = 0;
  for (check_case spec;
       file && count < MAX_CASES &&
       // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion)
       fscanf(file, "%63s %63s %255s %lg %lg %d %d %d %d %63s %lg %15s",
              spec.name, spec.entry, spec.dims, &spec.tolerance,
              &spec.variable_tolerance, &spec.limit, &spec.seconds,
              &spec.on_device, &spec.breaks_check, spec.peer, &spec.work,
              spec.unit) == 12;) {
    bool is_chosen = !*patterns;
    for (char **pattern = patterns; *pattern; ++pattern)
      is_chosen |= fnmatch(*pattern, spec.name, 0) == 0;
    if (is_chosen)
      cases[count++] = spec;
  }
  if (file)
    fclose(file);
  return count;
}

static void print_time(const check_case *spec, double seconds) {
  char text[64] = "";
  if (seconds > 0)
    snprintf(text, sizeof text, "%.3f ms, %.4g %s/s", seconds * 1e3,
             spec->work / seconds / 1e12, spec->unit);
  else if (spec->work > 0)
    snprintf(text, sizeof text, "not timed");
  printf(" %-26s |", text);
}

static void print_row(const check_case *spec, const outcome *result) {
  static const char *const words[] = {"FAILED", "ok", "skipped"};
  printf("| %-22s | %-7s | %9.2g |", spec->name, words[result->verdict],
         result->worst);
  print_time(spec, result->seconds);
  printf(" %-7s |", strcmp(spec->peer, "none") != 0 ? spec->peer : "");
  print_time(spec, result->peer_seconds);
  if (result->seconds > 0 && result->peer_seconds > 0)
    printf(" %4.0f%% |\n", 100 * result->peer_seconds / result->seconds);
  else
    printf(" %5s |\n", "");
}

/// Finds out what the cases run on. Returns false if that is not here.
static bool print_heading(int count) {
  int first = 0;
  while (first < count &&
         !(find_model(&cases[first]) && find_model(&cases[first])->gpu))
    ++first;
  is_emulated =
      first < count && strstr(find_model(&cases[first])->gpu->driver, EMULATOR);
  if (is_emulated) {
    setenv("KILN_CUDA_DRIVER", "./" EMULATOR, 1);
    puts("Emulated GPUs: nothing is timed.\n");
  } else if (first < count) {
    isolate(describe_machine, &cases[first], 60);
    if (current->verdict != PASSED) {
      fprintf(stderr, "gpu-check cannot start:\n%s", current->notes);
      return false;
    }
  }
  printf("| %-22s | %-7s | %9s | %-26s | %-7s | %-26s | %5s |\n"
         "|---|---|---|---|---|---|---|\n",
         "Case", "Result", "Error/max", "kiln", "Peer", "Its time", "Speed");
  return true;
}

static bool enter_bundle(void) {
  char path[PATH_MAX];
  return realpath("/proc/self/exe", path) && chdir(dirname(path)) == 0;
}

int main(int argc, char **argv) {
  is_recording = argc > 1 && strcmp(argv[1], "--record") == 0;
  int count = enter_bundle() ? read_cases(argv + 1 + is_recording) : 0;
  outcome *results =
      mmap(NULL, (count + 1) * sizeof *results, PROT_READ | PROT_WRITE,
           MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (count == 0 || results == MAP_FAILED) {
    fputs("usage: gpu-check [PATTERN...]\nRuns the cases in the cases.txt "
          "beside it whose names match. Here there are none.\n",
          stderr);
    return 2;
  }
  double end = now() + TOTAL_SECONDS;
  current = &results[count];
  if (!is_recording && !print_heading(count))
    return 1;

  int tally[3] = {0};
  for (int i = 0; i < count; ++i) {
    double seconds = cases[i].seconds, left = end - now();
    if (is_recording || is_emulated)
      seconds *= 10;
    else if (left < seconds)
      seconds = left;
    current = &results[i];
    isolate(check, &cases[i], seconds);
    ++tally[current->verdict];
    if (!is_recording)
      print_row(&cases[i], current);
  }
  for (int i = 0; i < count; ++i)
    if (*results[i].notes)
      printf("\n%s:\n%s", cases[i].name, results[i].notes);
  if (!is_recording)
    printf("\n%d passed, %d failed, %d skipped\n", tally[PASSED], tally[FAILED],
           tally[SKIPPED]);
  return tally[FAILED] != 0;
}
