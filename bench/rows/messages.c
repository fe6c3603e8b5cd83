/* Two-sided rows. */
#include "rows.h"

enum { WINDOW = 64, DEPTH = 4096, MAX_SAMPLES = 1 << 20 };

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

  report("latency_p50", quantile(samples, n, 0.5), "us");
  report("latency_p999", quantile(samples, n, 0.999), "us");
}

struct stream {
  size_t size;
  int window;
  int windows; /* that it cycles through, if more than one; their buffers are then not aligned */
  int both_ways;
};

/* Messages a second in each direction, sent in windows of distinct buffers that the receiver acknowledges. */
static double stream(struct stream shape) {
  const size_t size = shape.size, mark = size < 8 ? size : 8, step = size + (shape.windows ? 3 : 0);
  const int window = shape.window, windows = shape.windows ? shape.windows : 1;
  const int sends = me == 0 || shape.both_ways, receives = me == 1 || shape.both_ways;
  const size_t span = step * window * windows;
  char* const memory = memset(malloc(span * (sends + receives) + 1), 1, span * (sends + receives));
  MPI_Request requests[2 * WINDOW];
  int64_t sent = 0;
  MPI_Barrier(WORLD);
  const double start = MPI_Wtime();
  while (another_round(start))
    for (int batch = size < 4096 ? 50 : size < 1 << 24 ? 2 : 1; batch--; sent += window) {
      char* const out = memory + sent % (window * windows) * step;
      char* const in = out + (sends ? span : 0);
      int count = 0;
      for (int i = 0; i < window; i++) {
        if (receives) MPI_Irecv(in + i * step, size, MPI_BYTE, peer, 1, WORLD, &requests[count++]);
        if (sends) memcpy(out + i * step + size - mark, &(int64_t){sent + i}, mark);
        if (sends) MPI_Isend(out + i * step, size, MPI_BYTE, peer, 1, WORLD, &requests[count++]);
      }
      MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
      for (int i = 0; i < window && receives; i++)
        require(!memcmp(in + i * step + size - mark, &(int64_t){sent + i}, mark), "wrong stream payload");
      if (me == 0)
        MPI_Recv(NULL, 0, MPI_BYTE, peer, 2, WORLD, MPI_STATUS_IGNORE);
      else
        MPI_Send(NULL, 0, MPI_BYTE, peer, 2, WORLD);
    }
  const double rate = sent / (MPI_Wtime() - start);
  free(memory);
  return rate;
}
static double gigabytes(struct stream shape) {
  return stream(shape) * shape.size * (1 + shape.both_ways) / 1e9;
}

static void rate_0(void) { report("rate_0", stream((struct stream){0, WINDOW}) / 1e6, "Mmsg/s"); }
static void rate_8(void) { report("rate_8", stream((struct stream){8, WINDOW}) / 1e6, "Mmsg/s"); }
static void rate_1k(void) { report("rate_1k", stream((struct stream){1024, WINDOW}) / 1e6, "Mmsg/s"); }
static void bulk_64k(void) { report("bulk_64k", gigabytes((struct stream){1 << 16, 16}), "GB/s"); }
static void bulk_1m(void) { report("bulk_1m", gigabytes((struct stream){1 << 20, 4}), "GB/s"); }
static void cold(void) { report("cold", gigabytes((struct stream){300007, 8, .windows = 100}), "GB/s"); }
static void both_ways(void) {
  report("both_ways_8", 2 * stream((struct stream){8, WINDOW, .both_ways = 1}) / 1e6, "Mmsg/s");
  report("both_ways_1m", gigabytes((struct stream){1 << 20, 4, .both_ways = 1}), "GB/s");
}

/* Up to 4 MiB are in flight. */
static void one_size(size_t size, size_t power) {
  const size_t fit = (4 << 20) / power;
  char row[32];
  snprintf(row, sizeof row, "size_%zu", size);
  report(row, gigabytes((struct stream){size, fit < 1 ? 1 : fit > WINDOW ? WINDOW : (int)fit}), "GB/s");
}

static size_t size_setting(const char* name, size_t usual) {
  return getenv(name) != NULL ? strtoull(getenv(name), NULL, 0) : usual;
}

/* Each power of two; one more than it, which is where protocols change; and an odd size halfway to the next.
 */
static void sizes(void) {
  const size_t smallest = size_setting("SMALLEST", 1), largest = size_setting("LARGEST", 1 << 30);
  const double usual = seconds_per_row;
  seconds_per_row /= 5;
  for (size_t power = 1; power <= largest; power *= 2) {
    if (power < smallest) continue;
    one_size(power, power);
    if (power >= 256 && power <= 1 << 17) one_size(power + 1, power);
    if (power >= 4 && power <= 1 << 20 && power < largest) one_size(power * 3 / 2 + 1, power);
  }
  seconds_per_row = usual;
}

/* DEPTH distinct tags wait in one queue and are matched in a scattered order. */
static double deep_queue(int receives_first, int wildcards) {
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
        MPI_Irecv(&words[i], 8, MPI_BYTE, wildcards && i % 2 ? MPI_ANY_SOURCE : peer, tag, WORLD,
                  &requests[i]);
    }
    if (goes_first) MPI_Barrier(WORLD);
    MPI_Waitall(DEPTH, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < DEPTH && me; i++) require(words[i] == i, "wrong match");
  }
  return matched / (MPI_Wtime() - start) / 1e6;
}
static void deep_posted(void) { report("deep_posted", deep_queue(1, 0), "Mmsg/s"); }
static void deep_unexpected(void) { report("deep_unexpected", deep_queue(0, 0), "Mmsg/s"); }
static void deep_wildcard(void) { report("deep_wildcard", deep_queue(1, 1), "Mmsg/s"); }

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

  free(buffer);
  return quantile(samples, ROUNDS, 0.5);
}
static void busy_send(void) { report("busy_send", busy_receiver(0), "ms"); }
static void busy_ssend(void) { report("busy_ssend", busy_receiver(1), "ms"); }

const struct row message_rows[] = {
    ROW(latency),         ROW(rate_0),        ROW(rate_8),    ROW(rate_1k),    ROW(bulk_64k),
    ROW(bulk_1m),         ROW(cold),          ROW(both_ways), ROW(sizes),      ROW(deep_posted),
    ROW(deep_unexpected), ROW(deep_wildcard), ROW(busy_send), ROW(busy_ssend), {NULL, NULL}};
