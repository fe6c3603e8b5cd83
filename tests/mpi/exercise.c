/* An MPI program that checks its own results, for two ranks or more. The tests compile it with each MPI.
 * With the argument "threads", it tests MPI_THREAD_MULTIPLE instead of windows; with "one-sided",
 * it tests more of them. */
#include <mpi.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define REQUIRE(condition) require(condition, #condition, __LINE__)

static int rank, ranks, left, right;

static void require(int holds, const char* condition, int line) {
  if (holds) return;
  fprintf(stderr, "rank %d, line %d: %s\n", rank, line, condition);
  MPI_Abort(WORLD, 1);
}

static unsigned char* pattern(int size, int seed) {
  unsigned char* bytes = malloc(size + 1);
  for (int i = 0; i < size; ++i) bytes[i] = (unsigned char)(i * 131 + (i >> 11) + seed);
  return bytes;
}

/* Passes a message around the ring of ranks, and receives it by way of a matched probe or directly. */
static void pass(int size, int tag, int synchronous, int probed) {
  unsigned char* out = pattern(size, rank + tag);
  unsigned char* expected = pattern(size, left + tag);
  unsigned char* in = calloc(size + 1, 1);
  MPI_Request request;
  MPI_Status status;
  (synchronous ? MPI_Issend : MPI_Isend)(out, size, MPI_BYTE, right, tag, WORLD, &request);
  if (probed) {
    MPI_Message message;
    MPI_Mprobe(MPI_ANY_SOURCE, tag, WORLD, &message, &status);
    MPI_Mrecv(in, size + 1, MPI_BYTE, &message, MPI_STATUS_IGNORE);
  } else {
    MPI_Recv(in, size + 1, MPI_BYTE, left, tag, WORLD, &status);
  }
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  int count = -1;
  MPI_Get_count(&status, MPI_BYTE, &count);
  REQUIRE(count == size && status.MPI_SOURCE == left && status.MPI_TAG == tag);
  REQUIRE(memcmp(in, expected, size) == 0 && in[size] == 0);
  free(out);
  free(expected);
  free(in);
}

static void* messages(void* tag) {
  for (int power = 1; power <= 1 << 20; power *= 16) {
    for (int way = 0; way < 6; ++way) pass(power - 1 + way % 3, (int)(intptr_t)tag, way % 2, way == 2);
  }
  return NULL;
}

static void threads(void) {
  pthread_t others[2];
  for (intptr_t i = 0; i < 2; ++i) REQUIRE(pthread_create(&others[i], NULL, messages, (void*)(10 + i)) == 0);
  for (int i = 0; i < 2; ++i) pthread_join(others[i], NULL);
}

static void cancellation(void) {
  MPI_Request request;
  MPI_Status status;
  int word = 0, cancelled = 0;
  MPI_Irecv(&word, 1, MPI_INT, left, 2, WORLD, &request);
  MPI_Cancel(&request);
  MPI_Wait(&request, &status);
  MPI_Test_cancelled(&status, &cancelled);
  REQUIRE(cancelled);
}

/* Every rank sends to every other at once. */
static void all_to_all(void) {
  enum { share = 1000 };
  int* out = malloc(sizeof(int) * share * ranks);
  int* in = malloc(sizeof(int) * share * ranks);
  for (int i = 0; i < share * ranks; ++i) out[i] = i * ranks + rank;
  MPI_Alltoall(out, share, MPI_INT, in, share, MPI_INT, WORLD);
  for (int i = 0; i < share * ranks; ++i) REQUIRE(in[i] == (rank * share + i % share) * ranks + i / share);
  free(out);
  free(in);
}

static void windows(void) {
  int words[2] = {-1, 0};
  MPI_Win window;
  MPI_Win_create(words, sizeof words, sizeof(int), MPI_INFO_NULL, WORLD, &window);
  MPI_Win_fence(0, window);
  MPI_Put(&rank, 1, MPI_INT, right, 0, 1, MPI_INT, window);
  MPI_Accumulate(&ranks, 1, MPI_INT, 0, 1, 1, MPI_INT, MPI_SUM, window);
  MPI_Win_fence(0, window);
  REQUIRE(words[0] == left && words[1] == (rank == 0 ? ranks * ranks : 0));
  MPI_Win_free(&window);
}

/* Updates under a lock, fetching operations and bulk. */
static void passive_targets(void) {
  enum { turns = 20, share = 8000, bulk = turns * share };
  long* words = NULL;
  MPI_Win window;
  MPI_Win_allocate(3 * sizeof(long) + bulk, sizeof(long), MPI_INFO_NULL, WORLD, &words, &window);
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
  words[0] = words[1] = words[2] = 0;
  MPI_Win_unlock(rank, window);
  MPI_Barrier(WORLD);

  const long one = 1, zero = 0;
  long seen = 0, won = 0, winners = 0;
  for (int turn = 0; turn < turns; ++turn) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Get(&seen, 1, MPI_LONG, 0, 0, 1, MPI_LONG, window);
    MPI_Win_flush(0, window);
    ++seen;
    MPI_Put(&seen, 1, MPI_LONG, 0, 0, 1, MPI_LONG, window);
    MPI_Win_unlock(0, window);
  }
  MPI_Barrier(WORLD);

  unsigned char* out = pattern(bulk, rank);
  unsigned char* back = calloc(bulk, 1);
  MPI_Win_lock_all(0, window);
  MPI_Get(&seen, 1, MPI_LONG, 0, 0, 1, MPI_LONG, window);
  MPI_Put(out, bulk, MPI_BYTE, right, 3, bulk, MPI_BYTE, window);
  MPI_Compare_and_swap(&one, &zero, &won, MPI_LONG, 0, 2, window);
  MPI_Win_flush_all(window);
  REQUIRE(seen == turns * ranks);
  for (int turn = 0; turn < turns; ++turn) {
    MPI_Get(back + turn * share, share, MPI_BYTE, right, 3 + turn * share / sizeof(long), share, MPI_BYTE,
            window);
    MPI_Fetch_and_op(&one, &seen, MPI_LONG, left, 1, MPI_SUM, window);
    MPI_Win_flush(left, window);
    REQUIRE(seen == turn);
  }
  MPI_Win_unlock_all(window);
  REQUIRE(memcmp(out, back, bulk) == 0);
  won = won == 0;
  MPI_Allreduce(&won, &winners, 1, MPI_LONG, MPI_SUM, WORLD);
  REQUIRE(winners == 1);
  MPI_Win_free(&window);
  free(out);
  free(back);
}

static void attached_memory(void) {
  int word = -1;
  MPI_Aint here = 0, there = 0;
  MPI_Win window;
  MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
  MPI_Win_attach(window, &word, sizeof word);
  MPI_Get_address(&word, &here);
  MPI_Sendrecv(&here, 1, MPI_AINT, left, 3, &there, 1, MPI_AINT, right, 3, WORLD, MPI_STATUS_IGNORE);
  MPI_Win_fence(0, window);
  MPI_Put(&rank, 1, MPI_INT, right, there, 1, MPI_INT, window);
  MPI_Win_fence(0, window);
  REQUIRE(word == left);
  MPI_Win_detach(window, &word);
  MPI_Win_free(&window);
}

int main(int argc, char** argv) {
  const int threaded = argc > 1 && strcmp(argv[1], "threads") == 0;
  const int wanted = threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
  int granted = 0;
  MPI_Init_thread(&argc, &argv, wanted, &granted);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &ranks);
  REQUIRE(granted >= wanted && ranks > 1);
  left = (rank + ranks - 1) % ranks;
  right = (rank + 1) % ranks;

  all_to_all();
  messages(NULL);
  cancellation();
  (threaded ? threads : windows)();
  if (argc > 1 && strcmp(argv[1], "one-sided") == 0) {
    passive_targets();
    attached_memory();
  }

  MPI_Barrier(WORLD);
  if (rank == 0) printf("%d ranks passed\n", ranks);
  return MPI_Finalize();
}
