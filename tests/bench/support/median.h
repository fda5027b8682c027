/* SPDX-License-Identifier: MIT */
#ifndef SBX_TESTS_BENCH_MEDIAN_H
#define SBX_TESTS_BENCH_MEDIAN_H

#include <stddef.h>

/* Sorts VALUES. */
double median(double *values, size_t count);

#endif
