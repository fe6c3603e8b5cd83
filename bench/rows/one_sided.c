/* Rank 0 works on rank 1's window, while that waits in MPI. */
#include "rows.h"

enum { WORDS = 1 << 17, BATCH = 64, COLUMN = 1024, PITCH = 16 };

static int64_t local[WORDS];
static MPI_Datatype column;

/* Each does some operations, waits for them, and returns how many. The last leaves `done` plus that in word
 * 0. */
typedef int (*batch_function)(MPI_Win window, int64_t done);

static int put_words(MPI_Win window, int64_t done) {
  for (int i = BATCH; i--;) {
    local[i] = done + BATCH - i;
    MPI_Put(&local[i], 1, MPI_INT64_T, peer, i, 1, MPI_INT64_T, window);
  }
  MPI_Win_flush(peer, window);
  return BATCH;
}

static int fetch_and_add(MPI_Win window, int64_t done) {
  int64_t before = -1;
  MPI_Fetch_and_op(&(int64_t){1}, &before, MPI_INT64_T, peer, 0, MPI_SUM, window);
  MPI_Win_flush(peer, window);
  require(before == done, "wrong fetched value");
  return 1;
}

static int put_all(MPI_Win window, int64_t done) {
  local[0] = done + 1;
  MPI_Put(local, WORDS, MPI_INT64_T, peer, 0, WORDS, MPI_INT64_T, window);
  MPI_Win_flush(peer, window);
  return 1;
}

static int put_column(MPI_Win window, int64_t done) {
  local[0] = done + 1;
  MPI_Put(local, COLUMN, MPI_INT64_T, peer, 0, 1, column, window);
  MPI_Win_flush(peer, window);
  return 1;
}

static int add_array(MPI_Win window, int64_t done) {
  (void)done;
  local[0] = 1;
  MPI_Accumulate(local, COLUMN, MPI_INT64_T, peer, 0, COLUMN, MPI_INT64_T, MPI_SUM, window);
  MPI_Win_flush(peer, window);
  return 1;
}

static int put_under_lock(MPI_Win window, int64_t done) {
  local[0] = done + 1;
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, peer, 0, window);
  MPI_Put(local, 1, MPI_INT64_T, peer, 0, 1, MPI_INT64_T, window);
  MPI_Win_unlock(peer, window);
  return 1;
}

/* Operations a second. */
static double rate_of(batch_function batch) {
  int64_t* words;
  MPI_Win window;
  MPI_Win_allocate(sizeof local, sizeof *words, MPI_INFO_NULL, WORLD, &words, &window);
  memset(words, 0, sizeof local);
  MPI_Barrier(WORLD);
  if (batch != put_under_lock) MPI_Win_lock_all(0, window);
  int64_t done = 0;
  const double start = MPI_Wtime();
  while (me == 0 && MPI_Wtime() - start < seconds_per_row) done += batch(window, done);
  const double rate = done / (MPI_Wtime() - start);
  if (batch != put_under_lock) MPI_Win_unlock_all(window);
  MPI_Bcast(&done, 1, MPI_INT64_T, 0, WORLD);
  require(me == 0 || words[0] == done, "wrong window contents");
  MPI_Win_free(&window);
  return rate;
}

static void put_rate(void) { report("put_rate", rate_of(put_words) / 1e6, "Mop/s"); }
static void fetch_add(void) { report("fetch_add", 1e6 / rate_of(fetch_and_add), "us"); }
static void put_1m(void) { report("put_1m", rate_of(put_all) * sizeof local / 1e9, "GB/s"); }
static void accumulate(void) { report("accumulate", 1e6 / rate_of(add_array), "us"); }
static void lock(void) { report("lock", 1e6 / rate_of(put_under_lock), "us"); }

static void put_strided(void) {
  MPI_Type_vector(COLUMN, 1, PITCH, MPI_INT64_T, &column);
  MPI_Type_commit(&column);
  report("put_strided", 1e6 / rate_of(put_column), "us");
  MPI_Type_free(&column);
}

const struct row one_sided_rows[] = {ROW(put_rate),   ROW(fetch_add), ROW(put_1m), ROW(put_strided),
                                     ROW(accumulate), ROW(lock),      {NULL, NULL}};
