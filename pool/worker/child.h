/* SPDX-License-Identifier: MIT */
/*
 * The last steps of a command's process, once it is confined. The agent in a VM's guest takes the
 * same ones.
 */
#ifndef SBX_POOL_WORKER_CHILD_H
#define SBX_POOL_WORKER_CHILD_H

#include "pool/worker/launch.h"

#define STDIO_COUNT 3

struct child {
	const struct launch *launch;
	int notes_fd;
	struct spec_limits limits; /* those that are to be rlimits */
	/* If set, this runs in place of the program, with all signals blocked. It must exit. */
	void (*stand_in)(struct child *child);
	int stand_in_fd;		    /* stays open for that, if it is above stdio */
	int fds[STDIO_COUNT + SBX_FDS_MAX]; /* stdio, and then the passed ones */
	size_t fd_count;
	struct launch_notes notes;
};

/* Fills `fds` from the launch. */
void child_list_descriptors(struct child *child);
/* Sets up its descriptors, session and limits, and runs the program. */
__attribute__((noreturn)) void child_finish(struct child *child);
/* RET is -errno. */
__attribute__((noreturn)) void child_fail(struct child *child, const char *what, int ret);
void child_send_notes(const struct child *child);
/* Does nothing for a SOFT of 0. */
int child_lower_limit(int resource, uint64_t soft, uint64_t hard);

/* For the parent. Adds to NOTES what has come so far, and returns whether no more can. */
bool child_read_notes(int notes_fd, struct launch_notes *notes);
/* Signals the command of the child PID, or its GROUP. */
void child_signal(pid_t pid, const struct launch_notes *notes, int number, bool group);

#endif
