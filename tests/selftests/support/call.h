/* SPDX-License-Identifier: MIT */
/* A call that can be made here, or sent to a copy of this program that runs in a sandbox. */
#ifndef SELFTESTS_CALL_H
#define SELFTESTS_CALL_H

#include <sys/types.h>

#include "base/cleanup.h"

struct call;
/* Returns -errno, or anything else for success. */
typedef long call_fn(const struct call *call);

struct call {
	call_fn *function;
	const char *path; /* or an address */
	long number;
	const char *other;
};

void call_send(int socket, const struct call *call);
long call_receive(int socket);
/* Makes the calls that arrive, until the socket closes. Returns the exit status. */
int call_serve(int socket);

/* For writing calls. Each turns a C library's result into a call's. */
long result_of(long ret);
long result_closing(long fd);
/* The child's exit status is an errno value. Death by SIGSYS is -KILLED_BY_FILTER. */
#define KILLED_BY_FILTER ENOTRECOVERABLE
long result_of_child(pid_t pid);

/* Keeps what FUNCTION does to its process away from this one. */
long call_in_child(call_fn *function, const struct call *call);

#endif
