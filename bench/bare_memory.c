/* What two cores of one host can do with no protocol at all: the limits in bench/compare.
 * usage: bare_memory line|memcpy|attach. Prints "row value unit". */
#define _GNU_SOURCE
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MEETINGS = 1000000, BYTES_PER_ROW = 2000 << 20, MEMORY = 4 << 20 };

static struct counter { _Alignas(128) atomic_long value; } * counters;
static int is_child;
static pid_t other;
static char memory[2][MEMORY];

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + t.tv_nsec * 1e-9;
}

static void report(const char* row, double value, const char* unit) {
  if (!is_child) printf("%s %.4g %s\n", row, value, unit);
}

/* To the first CPU that it may use, or for the child the second. */
static void pin(void) {
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof cpus, &cpus);
  for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++)
    if (CPU_ISSET(cpu, &cpus) && seen++ != is_child) CPU_CLR(cpu, &cpus);
  if (sched_setaffinity(0, sizeof cpus, &cpus) != 0) perror("bare_memory: two CPUs are needed"), exit(1);
}

/* One round trip, on a cache line for each direction. */
static void meet(void) {
  static long meetings;
  ++meetings;
  if (!is_child) atomic_store_explicit(&counters[0].value, meetings, memory_order_release);
  while (atomic_load_explicit(&counters[!is_child].value, memory_order_acquire) < meetings) {
  }
  if (is_child) atomic_store_explicit(&counters[1].value, meetings, memory_order_release);
}

static void line(void) {
  meet();
  const double start = now();
  for (int i = 0; i < MEETINGS; i++) meet();
  report("latency_p50", (now() - start) / MEETINGS / 2 * 1e6, "us");
}

/* Within the parent. */
static void copy(size_t at, size_t size) {
  if (!is_child) memcpy(memory[1] + at, memory[0] + at, size);
}

/* From the parent to the child, each copying half. */
static void attach(size_t at, size_t size) {
  at += is_child * size / 2;
  const struct iovec here = {memory[is_child] + at, size / 2}, there = {memory[!is_child] + at, size / 2};
  if ((is_child ? process_vm_readv : process_vm_writev)(other, &here, 1, &there, 1, 0) < 0)
    perror("bare_memory: cross-memory attach"), exit(1);
}

/* In windows of distinct buffers, as the rows of that name. */
static void bulk(const char* row, size_t size, size_t window, void (*move)(size_t at, size_t size)) {
  meet();
  const double start = now();
  for (size_t moved = 0; moved < BYTES_PER_ROW; moved += size * window) {
    for (size_t i = 0; i < window; i++) move(i * size, size);
    meet();
  }
  report(row, BYTES_PER_ROW / (now() - start) / 1e9, "GB/s");
}

int main(int argc, char** argv) {
  if (argc != 2) return fprintf(stderr, "usage: bare_memory line|memcpy|attach\n"), 2;
  counters = mmap(NULL, 2 * sizeof *counters, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  other = fork();
  is_child = other == 0;
  if (is_child) other = getppid();
  pin();
  memset(memory, 1, sizeof memory);
  if (strcmp(argv[1], "line") == 0) {
    line();
  } else {
    bulk("bulk_64k", 1 << 16, 16, strcmp(argv[1], "attach") == 0 ? attach : copy);
    bulk("bulk_1m", 1 << 20, 4, strcmp(argv[1], "attach") == 0 ? attach : copy);
  }
  wait(NULL);
}
