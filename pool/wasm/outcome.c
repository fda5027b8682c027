// SPDX-License-Identifier: MIT
#include "pool/wasm/outcome.h"

#include <stdarg.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>

#include "protocol/wire.h"

#define ERROR_MAX 400
#define NAME_SHOWN_MAX 150

struct outcome outcome;

static void add_usage(struct json_object *report)
{
	struct rusage usage = { 0 };
	struct timeval cpu;

	getrusage(RUSAGE_SELF, &usage);
	timeradd(&usage.ru_utime, &usage.ru_stime, &cpu);
	field_set_number(report, "cpu_us", cpu.tv_sec * 1000000ULL + cpu.tv_usec);
	field_set_number(report, "resident_kib", usage.ru_maxrss);
}

static __attribute__((noreturn)) void finish(int status, const char *error)
{
	struct json_object *report = message_new("ended");
	bool spent = outcome.limit && !strcmp(outcome.limit, "fuel");

	/* Compiled code pays for a block at once, so its count stops short of the limit. */
	if (outcome.fuel)
		field_set_number(report, "fuel_used",
				 spent ? outcome.fuel_limit
				       : WasmEdge_StatisticsGetTotalCost(outcome.fuel));
	field_set_flag(report, "compiled", outcome.compiled);
	field_set_text(report, "limit", outcome.limit);
	field_set_text(report, "error", error);
	field_set_number(report, "status", status & 0xff);
	add_usage(report);
	/* The worker does not wait for the exit, which would close these too late. */
	close_range(0, outcome.fd - 1, 0);
	close_range(outcome.fd + 1, ~0U, 0);
	wire_send(outcome.fd, report, NULL, 0, NULL);
	_exit(status);
}

void outcome_exit(int status)
{
	finish(status, NULL);
}

void outcome_fail(int status, const char *format, ...)
{
	char error[ERROR_MAX];
	int size = snprintf(error, sizeof(error), "%.*s: ", NAME_SHOWN_MAX, outcome.name);
	va_list args;

	va_start(args, format);
	/* NOLINTNEXTLINE(clang-analyzer-valist.*): it was started. */
	vsnprintf(error + size, sizeof(error) - size, format, args);
	va_end(args);
	finish(status, error);
}
