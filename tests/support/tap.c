// SPDX-License-Identifier: MIT
#include "tap.h"

#include <stdarg.h>
#include <time.h>

static unsigned int results, failures;
static char group[128];
static struct timespec began;

#define print_line(format)              \
	do {                            \
		va_list args;           \
		va_start(args, format); \
		vprintf(format, args);  \
		va_end(args);           \
		putchar('\n');          \
	} while (0)

static void note_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	tap_note("%.1f s",
		 (double)(now.tv_sec - began.tv_sec) + (double)(now.tv_nsec - began.tv_nsec) / 1e9);
	fflush(stdout);
}

void tap_begin(void)
{
	clock_gettime(CLOCK_MONOTONIC, &began);
	puts("TAP version 13");
}

void tap_group(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(group, sizeof(group), format, args);
	va_end(args);
	note_time();
}

const char *tap_current_group(void)
{
	return group;
}

void tap_note(const char *format, ...)
{
	fputs("# ", stdout);
	print_line(format);
}

void tap_result(bool passed, const char *format, ...)
{
	failures += !passed;
	printf("%s %u %s: ", passed ? "ok" : "not ok", ++results, group);
	print_line(format);
	if (!passed)
		fflush(stdout);
}

void tap_bail(const char *format, ...)
{
	printf("Bail out! %s: ", group);
	print_line(format);
	exit(1);
}

int tap_end(void)
{
	note_time();
	printf("1..%u\n", results);
	return failures > 0;
}

long tap_must(long result, const char *call, const char *file, int line)
{
	if (result < 0)
		tap_bail("%s:%d: %s: %s", file, line, call, strerror(errno));
	return result;
}
