/* SPDX-License-Identifier: MIT */
/* The file of --report, which may lie where this command or an earlier one could write. */
#ifndef SBX_CLI_REPORT_H
#define SBX_CLI_REPORT_H

#include "base/cleanup.h"
#include "base/error.h"

struct report {
	FILE *stream;
	int folder_fd; /* -1 for a name in /dev or /proc, which is opened as it is */
	const char *name;
};

/* Before the command runs, so that a bad path stops it. PATH may be NULL. */
int report_open(struct report *report, const char *path, struct sbx_error *err);
/* Afterwards: replaces whatever has the name by now, and returns the stream, if there is one. */
FILE *report_renew(struct report *report);
void report_done(struct report *report);

#endif
