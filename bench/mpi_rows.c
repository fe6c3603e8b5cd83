/* The rows of bench/compare, as one two-rank MPI program, so that every transport does the same work.
 * usage: mpi_rows ROW... Each prints "row value unit", and checks what it received. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
enum { WINDOW = 64, DEPTH = 4096, MAX_SAMPLES = 1 << 20 };

static const double seconds_per_row = 0.5;
static int me, peer;

static void require(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "mpi_rows: %s\n", what);
  MPI_Abort(WORLD, 1);
}

static void report(const char* row, double value, const char* unit) {
  if (me == 0) printf("%s %.4g %s\n", row, value, unit), fflush(stdout);
}

/* Rank 0's clock decides, for both ranks, whether another round runs. */
static int another_round(double start) {
  int more = MPI_Wtime() - start < seconds_per_row;
  MPI_Bcast(&more, 1, MPI_INT, 0, WORLD);
  return more;
}

static int ascending(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

/* Half a round trip of 8 bytes. */
static void latency(void) {
  static double samples[MAX_SAMPLES];
  int n = 0;
  for (double start = MPI_Wtime(); another_round(start) && n + 500 <= MAX_SAMPLES;)
    for (int i = 0; i < 500; i++, n++) {
      int64_t word = me ? -1 : n;
      double before = MPI_Wtime();
      if (me == 0) MPI_Send(&word, 8, MPI_BYTE, peer, 0, WORLD);
      MPI_Recv(&word, 8, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
      if (me == 1) MPI_Send(&word, 8, MPI_BYTE, peer, 0, WORLD);
      samples[n] = (MPI_Wtime() - before) / 2 * 1e6;
      require(word == n, "wrong ping-pong payload");
    }
  qsort(samples, n, sizeof *samples, ascending);
  report("latency_p50", samples[n / 2], "us");
  report("latency_p999", samples[(int)(n * 0.999)], "us");
}

/* Messages a second, sent in windows of distinct buffers that the receiver acknowledges. */
static double stream(size_t size, int window) {
  char* buffers = malloc(size * window);
  memset(buffers, 1, size * window);
  MPI_Request requests[WINDOW];
  int64_t sent = 0;
  double start = MPI_Wtime();
  while (another_round(start))
    for (int batch = size < 4096 ? 50 : 2; batch--; sent += window) {
      for (int i = 0; i < window; i++) {
        char* buffer = buffers + i * size;
        if (me == 0) memcpy(buffer + size - 8, &(int64_t){sent + i}, 8);
        if (me == 0)
          MPI_Isend(buffer, size, MPI_BYTE, peer, 1, WORLD, &requests[i]);
        else
          MPI_Irecv(buffer, size, MPI_BYTE, peer, 1, WORLD, &requests[i]);
      }
      MPI_Waitall(window, requests, MPI_STATUSES_IGNORE);
      for (int i = 0; i < window; i++)
        require(!memcmp(buffers + (i + 1) * size - 8, &(int64_t){sent + i}, 8), "wrong stream payload");
      if (me == 0)
        MPI_Recv(NULL, 0, MPI_BYTE, peer, 2, WORLD, MPI_STATUS_IGNORE);
      else
        MPI_Send(NULL, 0, MPI_BYTE, peer, 2, WORLD);
    }
  double rate = sent / (MPI_Wtime() - start);
  free(buffers);
  return rate;
}
static void rate_8(void) { report("rate_8", stream(8, WINDOW) / 1e6, "Mmsg/s"); }
static void rate_1k(void) { report("rate_1k", stream(1024, WINDOW) / 1e6, "Mmsg/s"); }
static void bulk_64k(void) { report("bulk_64k", stream(1 << 16, 16) * (1 << 16) / 1e9, "GB/s"); }
static void bulk_1m(void) { report("bulk_1m", stream(1 << 20, 4) * (1 << 20) / 1e9, "GB/s"); }

/* DEPTH distinct tags wait in one queue and are matched in a scattered order. */
static double deep_queue(int receives_first) {
  static MPI_Request requests[DEPTH];
  static int64_t words[DEPTH];
  int64_t matched = 0;
  double start = MPI_Wtime();
  for (; another_round(start); matched += DEPTH) {
    int goes_first = (me == 1) == receives_first;
    if (!goes_first) MPI_Barrier(WORLD);
    for (int i = 0; i < DEPTH; i++) {
      int tag = me ? i : (i * 1543) % DEPTH;
      words[i] = me ? -1 : tag;
      if (me == 0)
        MPI_Isend(&words[i], 8, MPI_BYTE, peer, tag, WORLD, &requests[i]);
      else
        MPI_Irecv(&words[i], 8, MPI_BYTE, peer, tag, WORLD, &requests[i]);
    }
    if (goes_first) MPI_Barrier(WORLD);
    MPI_Waitall(DEPTH, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < DEPTH && me; i++) require(words[i] == i, "wrong match");
  }
  return matched / (MPI_Wtime() - start) / 1e6;
}
static void deep_posted(void) { report("deep_posted", deep_queue(1), "Mmsg/s"); }
static void deep_unexpected(void) { report("deep_unexpected", deep_queue(0), "Mmsg/s"); }

/* How long a 4 MiB send takes while the receiver computes for 100 ms with its receive posted. */
static double busy_receiver(int synchronous) {
  enum { SIZE = 4 << 20, ROUNDS = 5 };
  char* buffer = malloc(SIZE);
  double samples[ROUNDS];
  for (int round = 0; round < ROUNDS; round++) {
    MPI_Request request;
    memset(buffer, me ? 0 : round + 1, SIZE);
    if (me == 1) MPI_Irecv(buffer, SIZE, MPI_BYTE, peer, 3, WORLD, &request);
    MPI_Barrier(WORLD);
    double start = MPI_Wtime();
    while (MPI_Wtime() - start < (me ? 0.1 : 0.001)) {
    }
    start = MPI_Wtime();
    if (me == 0)
      (synchronous ? MPI_Ssend : MPI_Send)(buffer, SIZE, MPI_BYTE, peer, 3, WORLD);
    else
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    samples[round] = (MPI_Wtime() - start) * 1e3;
    require(buffer[SIZE - 1] == round + 1, "wrong overlapped payload");
  }
  qsort(samples, ROUNDS, sizeof *samples, ascending);
  free(buffer);
  return samples[ROUNDS / 2];
}
static void busy_send(void) { report("busy_send", busy_receiver(0), "ms"); }
static void busy_ssend(void) { report("busy_ssend", busy_receiver(1), "ms"); }

int main(int argc, char** argv) {
#define ROW(name) \
  { #name, name }
  static const struct {
    const char* name;
    void (*run)(void);
  } rows[] = {ROW(latency),     ROW(rate_8),          ROW(rate_1k),   ROW(bulk_64k),  ROW(bulk_1m),
              ROW(deep_posted), ROW(deep_unexpected), ROW(busy_send), ROW(busy_ssend)};
  int ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &me);
  MPI_Comm_size(WORLD, &ranks);
  require(ranks == 2, "run with exactly two ranks");
  peer = !me;
  for (size_t r = 0; r < sizeof rows / sizeof *rows; r++) {
    int wanted = 0;
    for (int a = 1; a < argc; a++) wanted |= !strcmp(argv[a], rows[r].name);
    if (wanted) MPI_Barrier(WORLD), rows[r].run();
  }
  return MPI_Finalize();
}
