/*===- launch.c - Run kernels compiled ahead of time, with the runtime ----===*/

/* It emulates them, so that it runs anywhere. On a GPU, attnKernelLoad takes a
 * cubin instead, and the arrays and the workspace are device memory. */

#include <attn-c/Runtime.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { Tokens = 150, Heads = 2, Size = 64, Rows = Tokens * Heads };
typedef _Float16 Array[Tokens][Heads][Size];
static _Alignas(16) Array q, k, v, out, doubled;

static void require(int condition, const char *message) {
  if (!condition) {
    fprintf(stderr, "launch: %s\n", message);
    exit(1);
  }
}

static void check(AttnStatus status) {
  require(status == AttnStatusSuccess, attnLastError());
}

static char *readFile(const char *path, size_t *bytes) {
  FILE *file = fopen(path, "rb");
  require(file && fseek(file, 0, SEEK_END) == 0, "cannot open a kernel's file");
  char *text = malloc(*bytes = ftell(file));
  rewind(file);
  require(text && fread(text, 1, *bytes, file) == *bytes, "cannot read it");
  fclose(file);
  return text;
}

static void run(const char *manifestPath, const char *ptxPath,
                const AttnArgument *arguments, size_t count) {
  size_t manifestBytes, ptxBytes, bytes;
  char *manifest = readFile(manifestPath, &manifestBytes);
  char *ptx = readFile(ptxPath, &ptxBytes);
  AttnEmulatorOptions options = {.smCount = 2, .strict = 1};
  AttnKernel *kernel;
  check(attnKernelLoadEmulated(manifest, manifestBytes, ptx, ptxBytes, &options,
                               &kernel));
  check(attnKernelGetWorkspaceSize(kernel, arguments, count, &bytes));
  void *workspace = aligned_alloc(256, (bytes / 256 + 1) * 256);
  check(attnKernelLaunch(kernel, arguments, count, workspace, bytes, NULL));
  attnKernelDestroy(kernel);
  free(workspace);
  free(ptx);
  free(manifest);
}

static AttnArgument asHeads(Array array) {
  return (AttnArgument){(intptr_t)array,
                        4,
                        {1, Tokens, Heads, Size},
                        {Rows * Size, Heads * Size, Size, 1}};
}

static AttnArgument asMatrix(Array array) {
  return (AttnArgument){(intptr_t)array, 2, {Rows, Size}, {Size, 1}};
}

/* Checks one row of `doubled` against twice its attention. */
static void checkRow(int token, int head, float scale) {
  double sum = 0, row[Size] = {0};
  for (int key = 0; key <= token; ++key) {
    double score = 0;
    for (int c = 0; c < Size; ++c)
      score += (double)q[token][head][c] * k[key][head][c];
    sum += exp(scale * score);
    for (int c = 0; c < Size; ++c)
      row[c] += exp(scale * score) * v[key][head][c];
  }
  for (int c = 0; c < Size; ++c)
    require(fabs(doubled[token][head][c] - 2 * row[c] / sum) < 4e-3,
            "a result is wrong");
}

static _Float16 draw(void) { return (_Float16)(rand() % 2001 / 1000.0f - 1); }

int main(void) {
  for (int token = 0; token < Tokens; ++token)
    for (int head = 0; head < Heads; ++head)
      for (int c = 0; c < Size; ++c) {
        q[token][head][c] = draw();
        k[token][head][c] = draw();
        v[token][head][c] = draw();
      }
  float scale = 0.5f;
  uint32_t scaleBits;
  memcpy(&scaleBits, &scale, sizeof scale);

  AttnArgument attention[] = {
      asHeads(q), asHeads(k), asHeads(v), asHeads(out), {.value = scaleBits}};
  run("attention.json", "attention.ptx", attention, 5);
  AttnArgument doubler[] = {asMatrix(out), asMatrix(doubled)};
  run("doubler.json", "doubler.ptx", doubler, 2);

  for (int row = 0; row < Rows; ++row)
    checkRow(row / Heads, row % Heads, scale);
  printf("%d rows are right\n", Rows);
}
