/* SPDX-License-Identifier: MIT */
/* One supervised system call, and what all of the supervisor's threads share. */
#ifndef SBX_POOL_WORKER_SUPERVISOR_CALL_H
#define SBX_POOL_WORKER_SUPERVISOR_CALL_H

#include <limits.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdatomic.h>

#include "pool/worker/supervisor/caller.h"
#include "pool/worker/supervisor/mounts.h"
#include "pool/worker/supervisor/supervisor.h"

#define SUPERVISOR_THREADS_MAX 128
/* How many threads may block. The rest stay free for the calls that would unblock them. */
#define SUPERVISOR_WAITS_MAX 112

struct supervisor {
	struct supervisor_setting setting;
	uint32_t flags; /* the spec's */
	dev_t memfd_device;
	int listener;

	pthread_rwlock_t table_lock;
	const uint32_t *table;
	const char **rule_texts;
	atomic_bool is_revised; /* the client still judges questions by the first rules */

	/*
	 * Shared by each call that can put a folder or a symlink under a name. A call whose verdict
	 * depends on what a name holds takes it exclusively.
	 */
	pthread_rwlock_t names_lock;
	/* Shared while a thread has a copy of a descriptor that it has handed over. */
	pthread_rwlock_t handover_lock;
	atomic_bool frozen;
	atomic_uint waits;
};

extern struct supervisor supervisor;

struct call;

/* What a handler may return besides a result or -errno. */
#define CALL_CONTINUE LONG_MIN	     /* the kernel runs the call; its arguments may have changed */
#define CALL_ANSWERED (LONG_MIN + 1) /* by call_give_fd() */

enum call_when {
	WHEN_ALWAYS,
	WHEN_OPEN,    /* unless it only reads, and reads are left to Landlock */
	WHEN_REWRITE, /* an open with O_CREAT and O_TRUNC, which is how git writes a pointer */
	WHEN_READS,   /* only if reads are supervised */
	WHEN_IOCTL,   /* if it could change a file */
	WHEN_MAP,     /* as code, under an exec.deny rule */
	WHEN_SIGCHLD, /* on kernels that would interrupt a call for it */
	WHEN_FLOCK,   /* if it would not wait for the lock anyway */
	WHEN_LOCK,    /* for a lock or a lease that belongs to an open file */
	WHEN_PID,     /* on another process than the caller */
	WHEN_NEWUSER, /* if it makes a user namespace */
	WHEN_ABSENT,  /* never: the call gets ENOSYS */
};

/* A system call, and where it has its arguments. Those are counted from 1, so that 0 is none. */
struct call_shape {
	int number;
	long (*serve)(struct call *call);
	struct {
		uint8_t dir;
		uint8_t path;
	} at[2];
	uint8_t flags;
	uint8_t rest; /* the first of its other arguments */
	int fixed_flags;
	enum call_when when;
};

/* What the user is asked about one call: at most its two paths. */
struct asking {
	bool is_possible;
	bool is_required; /* the call is made for the caller only with the user's yes */
	bool is_answered; /* a yes has covered a path that the handler judged */
	bool is_needless; /* the handler has refused what the rules allow, for want of a yes */
	bool is_open;	  /* the handler has refused paths[count] for now, and reported nothing */
	size_t count;	  /* of the paths that the user has allowed */
	char paths[2][PATH_MAX];
	char rule[DENIAL_RULE_MAX];
};

/* Each thread has one, and keeps `caller` and `mounts` from call to call. */
struct call {
	struct seccomp_notif request;
	const struct call_shape *shape;
	struct caller caller;
	struct mounts mounts;
	struct asking asking;
	int fds_fd; /* the thread's own folder of descriptors in /proc */
};

/* The list ends with an entry that has neither `when` nor `serve`. */
const struct call_shape *call_shapes(uint32_t spec_flags);

static inline uint64_t call_argument(const struct call *call, unsigned int position)
{
	return call->request.data.args[position - 1];
}

static inline uint64_t call_rest(const struct call *call, unsigned int index)
{
	return call_argument(call, call->shape->rest + index);
}

static inline int call_flags(const struct call *call)
{
	return call->shape->fixed_flags |
	       (call->shape->flags ? (int)call_argument(call, call->shape->flags) : 0);
}

/*
 * Whether the caller still waits. If so, its TID was not reused while the supervisor read from it.
 */
bool call_is_pending(const struct call *call);
/* Answers with a copy of FD, which it closes. FLAGS are those of the open. */
long call_give_fd(struct call *call, int fd, int flags);
/*
 * A caller can close a handed-over file before the supervisor has closed its own copy. That copy
 * still holds the file's locks, or makes exec fail with ETXTBSY. Calls that would notice wait here
 * until those copies are closed.
 */
long call_continue_after_handovers(struct call *call);
/*
 * Repeats ATTEMPT, which may block, until it gives something other than -EINTR, or the caller has a
 * signal to handle or has gone.
 */
long call_wait(struct call *call, long (*attempt)(void *context), void *context);
/* Once, before any thread is made. */
int call_prepare_waits(void);

#define FD_NAME_SIZE 48
/* Paths that lead to the very file that FD is, for calls that take no descriptor. */
static inline const char *fd_name(char name[FD_NAME_SIZE], int fd) /* relative to call->fds_fd */
{
	snprintf(name, FD_NAME_SIZE, "%d", fd);
	return name;
}

static inline const char *fd_path(char path[FD_NAME_SIZE], int fd)
{
	snprintf(path, FD_NAME_SIZE, "/proc/thread-self/fd/%d", fd);
	return path;
}

#endif
