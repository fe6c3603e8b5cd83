/* An ordinary MPI program, which knows nothing of Sluice: `sluice run -- mpirun -n 2 ./mpi_sum`. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
  int rank;
  int ranks;
  int sum;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) printf("the ranks of %d processes add up to %d\n", ranks, sum);
  MPI_Finalize();
  return sum != ranks * (ranks - 1) / 2;
}
