/* SPDX-License-Identifier: MIT */
#ifndef SBX_BASE_MOUNTINFO_H
#define SBX_BASE_MOUNTINFO_H

#include <stdbool.h>
#include <stdint.h>

struct mount_line {
	uint64_t id;
	const char *device; /* MAJOR:MINOR */
	const char *root;   /* the part of the file system that is shown */
	const char *point;
	const char *type;
	bool readonly;
};

/* Calls VISIT for each of this process's mounts until it returns non-zero, and returns that. */
int mountinfo_visit(int (*visit)(const struct mount_line *line, void *context), void *context);
/* Whether the mounts behind a mountinfo descriptor changed since the last call. */
bool mountinfo_changed(int mountinfo_fd);

#endif
