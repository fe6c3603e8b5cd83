/* The rows of bench/compare, as one MPI program, so that every transport does the same work. Each
 * prints "row value unit", and checks what it received. */
#pragma once

#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define ROW(name) \
  { #name, name }

struct row {
  const char* name;
  void (*run)(void);
};

/* Each list ends with a null name. */
extern const struct row message_rows[], one_sided_rows[], group_rows[], thread_rows[];

extern int me, peer;
extern double seconds_per_row;

void require(int holds, const char* what);
void report(const char* row, double value, const char* unit);
/* Rank 0's clock decides, for all ranks, whether another round runs. */
int another_round_in(MPI_Comm comm, double start);
static inline int another_round(double start) { return another_round_in(WORLD, start); }
/* Sorts the samples, and returns the one that has this share of them below it. */
double quantile(double* samples, int count, double share);
