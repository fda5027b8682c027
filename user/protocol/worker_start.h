/* SPDX-License-Identifier: MIT */
/*
 * How the agent starts a worker:
 *
 *   sbx-worker LANDLOCK_ABI DEVICE...
 *
 * An ABI of 0 means that Landlock is not used. There is a device for each enum sbx_private_fs,
 * where 0 means that the folder is not private. A worker with a supervisor gets CAP_SYS_PTRACE.
 * One in an image gets CAP_SYS_CHROOT, and its root as the current folder.
 */
#ifndef SBX_PROTOCOL_WORKER_START_H
#define SBX_PROTOCOL_WORKER_START_H

#define WORKER_TEMPORARY_COUNT 3
/* Their messages must fit a socket's buffer, since nobody reads them yet. */
#define WORKER_LISTENERS_MAX 128
/* A worker ends its sandbox this long after the lifetime. A running agent ends it before that. */
#define WORKER_EXPIRY_LAG_MS 1000

/* A descriptor that does not apply, or that the host cannot offer, is /dev/null. */
enum {
	WORKER_FD_CONTROL = 3,
	WORKER_FD_SPEC,
	WORKER_FD_QUEUES,    /* the root of its POSIX message queues */
	WORKER_FD_JOBS,	     /* its `jobs` cgroup */
	WORKER_FD_ADOPT,     /* a listener, where the next agent connects once this one has gone */
	WORKER_FD_LISTENERS, /* holds a "listener" message for each TCP socket of the proxy's */
	WORKER_FD_RESOLVER,  /* the proxy's UDP socket */
	WORKER_FD_HOST_PROC, /* the agent's /proc, for a supervisor */
	WORKER_FD_PROGRAMS,  /* the installation's libexec/sbx, which the sandbox may not show */
	WORKER_FD_IMAGE,     /* its image's folder, locked for as long as the worker lives */
	WORKER_FD_UPPER,     /* the folder that gets the changes to that root */
	WORKER_FD_END,
};

#endif
