/* SPDX-License-Identifier: MIT */
/*
 * What the next agent needs to find this one's workers. For each worker, the folder holds its adopt
 * socket, NAME.sock, and a state file, NAME. The file has three parts: the lease terms as a line of
 * JSON padded to a fixed size, a line of JSON about the worker, and its spec without the table.
 */
#ifndef SBX_POOL_STATE_FILE_H
#define SBX_POOL_STATE_FILE_H

#include "pool/identity.h"
#include "protocol/spec.h"
#include "rules/denial.h"

/* The suffix is the format's version. */
#define STATE_FILE_FOLDER "workers.v1"
#define INSTANCE_NAME_SIZE 24

/* The latest lease. Its ID is empty if there was none. */
struct lease_terms {
	char sandbox[SBX_ID_LENGTH + 1];
	bool created;
	bool loaded; /* it was started by the name of a policy in the agent's store */
	bool roots;  /* and that one is root's */
	uint64_t began_us;
	uint64_t lifetime_ms;
	char name[SBX_NAME_MAX +
		  1]; /* or empty; the first line has no room, so it is in the second */
};

/* Its pointers belong to the caller of state_file_write(), or last until VISIT returns. */
struct state_file {
	const char *name;
	struct lease_terms terms;
	pid_t pid;
	uint64_t started_us; /* not before the process's real start time */
	const char *enforcer;
	const char *policy;
	const char *workspace;
	struct identity identity;
	struct spec *spec;
};

/* All return -errno, or a descriptor that the caller closes. */
int state_file_listen(int state_fd, const char *name);
int state_file_connect(int state_fd, const char *name);
/* Replaces the file in one step, and returns it for state_file_set_terms(). */
int state_file_write(int state_fd, const struct state_file *entry);
/* The worker's pidfd, unless it has ended. */
int state_file_find_process(int state_fd, const struct state_file *entry);

int state_file_set_terms(int state_file_fd, const struct lease_terms *terms);
void state_file_remove(int state_fd, const char *name);
/* VISIT may take the content of the entry's spec. Incomplete and stray files are removed. */
void state_file_visit(int state_fd, void (*visit)(void *context, struct state_file *entry),
		      void *context);

#endif
