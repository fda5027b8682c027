// SPDX-License-Identifier: MIT
#include "figure.h"

#include <stdarg.h>
#include <time.h>

void figure(double value, const char *name_format, ...)
{
	va_list args;

	va_start(args, name_format);
	vprintf(name_format, args);
	va_end(args);
	printf(" %.6f\n", value);
	fflush(stdout);
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

double percentile(double *values, size_t count, unsigned int percent)
{
	qsort(values, count, sizeof(*values), compare);
	return values[count * percent / 100];
}

double median(double *values, size_t count)
{
	return percentile(values, count, 50);
}

double now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}
