//===- lessons.h - Calls of the student model -----------------------------===//

#ifndef KILN_TEST_E2E_PROGRAMS_LESSONS_H
#define KILN_TEST_E2E_PROGRAMS_LESSONS_H

#include "check.h"
#include "student.h"

/// With this many rows, a call maps its workspace and divides its kernels.
enum { MAX_ROWS = 8200, FEATURES = 32, CLASSES = 4, TABLE_ROWS = 10 };

static float features[MAX_ROWS * FEATURES];
static int64_t ids[MAX_ROWS], labels[MAX_ROWS];

static inline void make_lessons(void) {
  for (int i = 0; i < MAX_ROWS * FEATURES; ++i)
    features[i] = (float)(i % 1009 * (i % 1009) % 17 - 11) / 16;
  for (int i = 0; i < MAX_ROWS; ++i) {
    ids[i] = i % TABLE_ROWS;
    labels[i] = i % CLASSES;
  }
}

static inline int enrol(int threads, kiln_instance **instance) {
  kiln_options *options = NULL;
  int status = kiln_options_create(&options);
  if (status != KILN_OK)
    return status;
  CHECK_OK(kiln_options_set_threads(options, threads));
  status = kiln_create(&student_model, options, instance);
  kiln_options_destroy(options);
  return status;
}

/// Runs on `rows` rows from `first`, and keeps both outputs.
static inline int predict(kiln_instance *instance, int64_t first,
                          int64_t rows) {
  return student_run(instance, rows, features + first * FEATURES, ids + first,
                     NULL, NULL);
}

static inline int train(kiln_instance *instance, int64_t first, int64_t rows) {
  float loss = 0;
  return student_train_step(instance, rows, features + first * FEATURES,
                            ids + first, labels + first, &loss);
}

/// Fails a check on data.
static inline int misread(kiln_instance *instance) {
  const int64_t id = TABLE_ROWS;
  return student_run(instance, 1, features, &id, NULL, NULL);
}

#endif // KILN_TEST_E2E_PROGRAMS_LESSONS_H
