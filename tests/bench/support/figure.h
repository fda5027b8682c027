/* SPDX-License-Identifier: MIT */
/* A benchmark prints lines of a figure's name and its value. report.py says what they mean. */
#ifndef SBX_TESTS_BENCH_FIGURE_H
#define SBX_TESTS_BENCH_FIGURE_H

#include "base/cleanup.h"
#include "base/error.h"

void figure(double value, const char *name_format, ...) printf_like(2, 3);

/* These sort VALUES. */
double percentile(double *values, size_t count, unsigned int percent);
double median(double *values, size_t count);

/* Milliseconds from a fixed moment on. In a guest that counts instructions, millions of them. */
double now_ms(void);

#endif
