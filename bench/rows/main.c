/* usage: rows ROW...
 * Only the rows of groups.c take more than two ranks. `threads` must come first. */
#include <time.h>

#include "rows.h"

int me, peer;
double seconds_per_row = 0.5;

void require(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "rows: %s\n", what);
  MPI_Abort(WORLD, 1);
}

void report(const char* row, double value, const char* unit) {
  if (me == 0) printf("%s %.4g %s\n", row, value, unit), fflush(stdout);
}

int another_round_in(MPI_Comm comm, double start) {
  int more = MPI_Wtime() - start < seconds_per_row;
  MPI_Bcast(&more, 1, MPI_INT, 0, comm);
  return more;
}

static int ascending(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

double quantile(double* samples, int count, double share) {
  qsort(samples, count, sizeof *samples, ascending);
  return samples[(int)(count * share)];
}

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static int run_from(const struct row* rows, const char* name) {
  while (rows->name != NULL && strcmp(rows->name, name) != 0) rows++;
  if (rows->name != NULL) MPI_Barrier(WORLD), rows->run();
  return rows->name != NULL;
}

int main(int argc, char** argv) {
  const double began = milliseconds();
  const int threaded = argc > 1 && strcmp(argv[1], "threads") == 0;
  int ranks, level;
  MPI_Init_thread(&argc, &argv, threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
  const double started = milliseconds();
  MPI_Comm_rank(WORLD, &me);
  MPI_Comm_size(WORLD, &ranks);
  require(ranks % 2 == 0, "run with an even number of ranks");
  peer = me ^ 1;
  MPI_Sendrecv(NULL, 0, MPI_BYTE, peer, 0, NULL, 0, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
  const double met = milliseconds();

  if (getenv("SECONDS_PER_ROW") != NULL) seconds_per_row = atof(getenv("SECONDS_PER_ROW"));
  for (int index = 1; index < argc; index++) {
    if (strcmp(argv[index], "start") == 0) {
      report("start_up", started - began, "ms");
      report("first_message", met - started, "ms");
    } else if (!run_from(group_rows, argv[index])) {
      require(ranks == 2, "run that row with exactly two ranks");
      require(run_from(message_rows, argv[index]) || run_from(one_sided_rows, argv[index]) ||
                  (level == MPI_THREAD_MULTIPLE && run_from(thread_rows, argv[index])),
              "there is no such row");
    }
  }
  return MPI_Finalize();
}
