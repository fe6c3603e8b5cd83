/* Rows for any number of ranks, and for several threads in each of two. */
#include <pthread.h>

#include "rows.h"

enum { WINDOW = 64, THREADS = 4, WINDOWS_PER_ROUND = 20 };

static int ranks(void) {
  int count;
  MPI_Comm_size(WORLD, &count);
  return count;
}

/* Microseconds for one, with `words` for each pair of ranks. */
static double exchange(int words) {
  const int total = ranks() * words;
  int64_t *const out = calloc(total, sizeof *out), *const in = calloc(total, sizeof *in), done = 0;
  const double start = MPI_Wtime();
  while (another_round(start))
    for (int i = 0; i < 10; i++, done++) {
      for (int at = words - 1; at < total; at += words) out[at] = done + me;
      MPI_Alltoall(out, words, MPI_INT64_T, in, words, MPI_INT64_T, WORLD);
      for (int at = words - 1; at < total; at += words)
        require(in[at] == done + at / words, "wrong all-to-all payload");
    }
  const double seconds = MPI_Wtime() - start;
  free(out), free(in);
  return seconds / done * 1e6;
}

static void all_to_all(void) {
  report("all_to_all_8", exchange(1), "us");
  report("all_to_all_64k", exchange(1 << 13), "us");
}

/* Windows of 8 bytes, which `to` takes from each rank in a range and then acknowledges. Returns how many. */
static int64_t gather_windows(MPI_Comm comm, int to, int first, int last) {
  const int count = WINDOW * (me == to ? last - first + 1 : 1);
  int64_t words[count];
  MPI_Request requests[count];
  for (int round = 0; round < WINDOWS_PER_ROUND; round++) {
    for (int i = 0; i < count; i++) {
      words[i] = me == to ? -1 : round + i;
      if (me == to)
        MPI_Irecv(&words[i], 1, MPI_INT64_T, first + i / WINDOW, 1, comm, &requests[i]);
      else
        MPI_Isend(&words[i], 1, MPI_INT64_T, to, 1, comm, &requests[i]);
    }
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; i++) require(words[i] == round + i % WINDOW, "wrong stream payload");
    for (int from = first; me == to && from <= last; from++) MPI_Send(NULL, 0, MPI_BYTE, from, 2, comm);
    if (me != to) MPI_Recv(NULL, 0, MPI_BYTE, to, 2, comm, MPI_STATUS_IGNORE);
  }
  return (int64_t)count * WINDOWS_PER_ROUND;
}

/* Every other rank sends to rank 0. */
static void many_peers(void) {
  int64_t received = 0;
  const double start = MPI_Wtime();
  while (another_round(start)) received += gather_windows(WORLD, 0, 1, ranks() - 1);
  report("many_peers_8", received / (MPI_Wtime() - start) / 1e6, "Mmsg/s");
}

struct worker {
  pthread_t thread;
  MPI_Comm comm;
  int64_t received;
};

static void* work(void* argument) {
  struct worker* const worker = argument;
  const double start = MPI_Wtime();
  while (another_round_in(worker->comm, start)) worker->received += gather_windows(worker->comm, 0, 1, 1);
  return NULL;
}

/* Each thread has a communicator of its own. They share their rank's CPU. */
static void threads(void) {
  struct worker workers[THREADS] = {0};
  int64_t received = 0;
  for (int i = 0; i < THREADS; i++) MPI_Comm_dup(WORLD, &workers[i].comm);
  const double start = MPI_Wtime();
  for (int i = 0; i < THREADS; i++)
    require(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0, "cannot start a thread");
  for (int i = 0; i < THREADS; i++) pthread_join(workers[i].thread, NULL), received += workers[i].received;
  report("threads_8", received / (MPI_Wtime() - start) / 1e6, "Mmsg/s");
  for (int i = 0; i < THREADS; i++) MPI_Comm_free(&workers[i].comm);
}

const struct row group_rows[] = {ROW(all_to_all), ROW(many_peers), {NULL, NULL}};
const struct row thread_rows[] = {ROW(threads), {NULL, NULL}};
