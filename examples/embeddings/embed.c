//===- embed.c - Sentence embeddings with MiniLM --------------------------===//
//
// One object serves every batch size and sequence length. With onnx/model.onnx
// of Xenova/all-MiniLM-L6-v2, from Hugging Face:
//
//   kiln compile model.onnx -o encoder.o
//   cc examples/embeddings/embed.c encoder.o -I. $(kiln config) -o embed
//   printf '101 7592 2088 102\n101 7592 102\n' | ./embed
//
// Each line of input is a sentence's token ids, and each line of output is its
// embedding: the mean of its tokens' vectors. With --tokens, each line is one
// token's vector instead. `./dev check-models` checks both against ONNX
// Runtime.
//
//===----------------------------------------------------------------------===//

#include "encoder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SENTENCES = 256, MAX_TOKENS = 512, MAX_LINE = 16 * MAX_TOKENS };

static int64_t sentences[MAX_SENTENCES][MAX_TOKENS], lengths[MAX_SENTENCES];

// The model's inputs, each [batch, seq]. Token types stay 0.
static int64_t ids[MAX_SENTENCES * MAX_TOKENS];
static int64_t mask[MAX_SENTENCES * MAX_TOKENS];
static int64_t types[MAX_SENTENCES * MAX_TOKENS];

static void fail(const char *message) {
  fprintf(stderr, "embed: %s\n", message);
  exit(1);
}

static void check(int status) {
  if (status != KILN_OK)
    fail(kiln_error());
}

/// Fills `sentences` and `lengths` from standard input, and returns the count.
static int64_t read_sentences(void) {
  int64_t count = 0;
  for (char line[MAX_LINE]; fgets(line, sizeof line, stdin);) {
    if (!strchr(line, '\n') && !feof(stdin))
      fail("a line is too long");
    int64_t length = 0;
    for (char *word = strtok(line, " \t\r\n"); word;
         word = strtok(NULL, " \t\r\n")) {
      if (count == MAX_SENTENCES || length == MAX_TOKENS)
        fail("give at most 256 sentences of at most 512 tokens");
      char *end;
      sentences[count][length++] = strtoll(word, &end, 10);
      if (*end)
        fail("a token id must be an integer");
    }
    if (length)
      lengths[count++] = length;
  }
  if (count == 0)
    fail("give a line of token ids for each sentence on standard input");
  return count;
}

static void print_mean(const float *vectors, int64_t count, int64_t width) {
  for (int64_t column = 0; column < width; ++column) {
    double sum = 0;
    for (int64_t row = 0; row < count; ++row)
      sum += vectors[row * width + column];
    printf("%.7f%c", sum / (double)count, column + 1 < width ? ' ' : '\n');
  }
}

int main(int argc, char **argv) {
  int each_token = argc == 2 && strcmp(argv[1], "--tokens") == 0;
  if (argc > 1 && !each_token)
    fail("usage: embed [--tokens] < IDS");

  // Pad the sentences to the longest.
  int64_t batch = read_sentences(), seq = 0;
  for (int64_t i = 0; i < batch; ++i)
    seq = lengths[i] > seq ? lengths[i] : seq;
  for (int64_t i = 0; i < batch; ++i) {
    for (int64_t j = 0; j < lengths[i]; ++j) {
      ids[i * seq + j] = sentences[i][j];
      mask[i * seq + j] = 1;
    }
  }

  // Passing NULL for the output leaves it in the instance.
  kiln_instance *model;
  const void *output;
  const int64_t *shape; // [batch, seq, width]
  check(kiln_create(&encoder_model, NULL, &model));
  check(encoder_run(model, batch, seq, ids, mask, types, NULL));
  check(kiln_output(model, 0, &output, &shape));

  int64_t width = shape[2];
  for (int64_t i = 0; i < batch; ++i) {
    const float *vectors = (const float *)output + i * seq * width;
    int64_t group = each_token ? 1 : lengths[i];
    for (int64_t j = 0; j < lengths[i]; j += group)
      print_mean(vectors + j * width, group, width);
  }
  kiln_destroy(model);
  return 0;
}
