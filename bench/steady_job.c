/* An MPI job that passes checked messages of many sizes around its ranks, until the file that it is given
 * exists. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

enum { largest = 1 << 16 };

static unsigned word(int rank, long round, int at) {
  return (unsigned)(round * 131 + at) * 2654435761U + (unsigned)rank;
}

int main(int argc, char** argv) {
  static unsigned out[largest], in[largest];
  int rank = 0, ranks = 0, stop = 0;
  long round = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int left = (rank + ranks - 1) % ranks;
  for (; !stop; ++round) {
    const int count = largest >> round % 17;
    for (int at = 0; at < count; ++at) out[at] = word(rank, round, at);
    MPI_Sendrecv(out, count, MPI_UNSIGNED, (rank + 1) % ranks, 0, in, largest, MPI_UNSIGNED, left, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int at = 0; at < count; ++at) {
      if (in[at] != word(left, round, at)) MPI_Abort(MPI_COMM_WORLD, 1);
    }
    if (rank == 0 && round == 0) fputs("running\n", stderr);
    stop = argc < 2 || access(argv[1], F_OK) == 0;
    MPI_Allreduce(MPI_IN_PLACE, &stop, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
  }
  if (rank == 0) printf("%ld rounds\n", round);
  return MPI_Finalize();
}
