/* SPDX-License-Identifier: MIT */
/*
 * What the next agent needs to find this one's workers. For each, the folder holds its door, a
 * socket named NAME.sock, and a file NAME with three parts: the tenancy as a line of JSON that is
 * padded to a fixed size, a line of JSON on the worker, and its spec without the table.
 */
#ifndef SBX_POOL_ROSTER_H
#define SBX_POOL_ROSTER_H

#include "audit/denial.h"
#include "pool/identity.h"
#include "protocol/spec.h"

/* The suffix is the format's version. */
#define ROSTER_FOLDER "workers.v1"
#define ROSTER_NAME_SIZE 24

/* The latest lease. Its ID is empty if there was none. */
struct tenancy {
	char sandbox[SANDBOX_ID_SIZE + 1];
	bool created;
	bool loaded; /* its policy came from the agent's store */
	uint64_t began_us;
	uint64_t lifetime_ms;
};

/* Its pointers belong to the caller of roster_write(), or last until the visitor returns. */
struct roster_entry {
	const char *name;
	struct tenancy tenancy;
	pid_t pid;
	uint64_t started_us; /* no earlier than the process */
	const char *enforcer;
	const char *policy;
	const char *workspace;
	struct identity identity;
	struct spec *spec;
};

/* All return -errno, or a descriptor that the caller closes. */
int roster_make_door(int roster_fd, const char *name);
int roster_knock(int roster_fd, const char *name);
/* Replaces the file in one step, and returns it for roster_set_tenancy(). */
int roster_write(int roster_fd, const struct roster_entry *entry);
/* The worker's pidfd, unless it has ended. */
int roster_find_process(int roster_fd, const struct roster_entry *entry);

int roster_set_tenancy(int entry_fd, const struct tenancy *tenancy);
void roster_remove(int roster_fd, const char *name);
/* VISIT may take the content of the entry's spec. What is no whole entry is removed. */
void roster_visit(int roster_fd, void (*visit)(void *context, struct roster_entry *entry),
		  void *context);

#endif
