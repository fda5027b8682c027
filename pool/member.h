/* SPDX-License-Identifier: MIT */
/* The agent's side of one worker: its process, its cgroups and its place in the enforcer. */
#ifndef SBX_POOL_MEMBER_H
#define SBX_POOL_MEMBER_H

#include "enforcer/enforcer.h"
#include "pool/roster.h"
#include "pool/site.h"
#include "protocol/channel.h"

enum member_state {
	MEMBER_STARTING,
	MEMBER_IDLE,
	MEMBER_CHECKING, /* asked to reset or to show that it lives */
	MEMBER_LEASED,
	MEMBER_DYING,
};

struct member;

/* Called from the loop only. */
struct member_handlers {
	void (*idle)(struct member *member);
	/* It did not start, broke or would not reset. The handler must call member_kill(). */
	void (*failed)(struct member *member, const struct sbx_error *err);
	/* Its processes and cgroups are gone. The handler must call member_free(). */
	void (*gone)(struct member *member);
	/* A denial, a loss, or a command's start or end. */
	void (*news)(struct member *member, struct message *message);
};

struct member_context {
	struct event_base *loop;
	struct site *site;
	struct enforcer *enforcer;
	/* For the sockets to a user's processes. Returns NULL if memory is short. */
	struct wire_guard *(*guard_for)(void *owner, uid_t uid);
	void *owner;
	const struct member_handlers *handlers;
};

/* What the workers of a bucket have in common. */
struct pedigree {
	struct identity identity;
	char *policy;
	char *workspace;
	struct spec spec;
};

struct member {
	const struct member_context *context;
	const struct pedigree *pedigree;
	const struct spec *spec; /* its pedigree's, or `revised` */
	struct spec revised;
	struct wire_guard *guard;
	char name[ROSTER_NAME_SIZE];
	int entry_fd; /* in the roster, or the -errno for which no later agent can find it */
	struct tenancy tenancy;
	uint64_t started_us;
	enum member_state state;
	struct sidecar *sidecars;
	struct cgroup_box box;
	struct confinement confinement;
	struct channel *control;
	struct event *exited;
	struct event *deadline;
	pid_t pid;
	int pidfd;
	int mounts_fd; /* its mountinfo, to poll for changes */
	bool mounted;
	uint64_t clients;  /* that were sent to it */
	bool vacant;	   /* it has reset since the last of them, while still leased */
	uint64_t reset_ms; /* its time to reset, until it has been told to */
	uint64_t heard_us;
	bool spent; /* it has used the network, and keeps traces of that */

	/* The pool's. */
	struct bucket *bucket;
	void *tenant;
	unsigned int uses;
	bool stale;
	uint64_t idle_since_us;
	struct member *prev, *next;
};

/* PEDIGREE must outlive the member. */
int member_start(const struct member_context *context, const struct pedigree *pedigree,
		 uint64_t timeout_ms, struct member **out, struct sbx_error *err);
/* Takes over a leased worker, or NULL without memory. Unless ALIVE is set, it must be killed. */
struct member *member_adopt(const struct member_context *context, const struct pedigree *pedigree,
			    const struct roster_entry *entry, bool *alive);
/* Writes member->tenancy for the next agent. */
int member_record_tenancy(const struct member *member);
/* Gives a leased worker the table, network and profile of SPEC. It must not be used again. */
int member_revise(struct member *member, const struct spec *spec, struct sbx_error *err);
/* Both expect the worker to be fit within the time. */
void member_ping(struct member *member, uint64_t timeout_ms);
void member_reset(struct member *member, uint64_t timeout_ms);
/* Makes a connection for a client, unless the worker cannot take one now. The caller closes both.
 */
int member_open_line(const struct member *member, int ends[2]);
/* Gives the worker its END. That of a created sandbox goes on when its last client has left. */
void member_connect(struct member *member, int end);
/* Delivers the news that the worker has sent so far. */
void member_catch_up(struct member *member);
/* Delivers the last of them. Later ones wait in the worker for the next agent. */
void member_hang_up(struct member *member);
/* Whether a mount or a mask of its has come or gone since it started. */
bool member_mounts_changed(const struct member *member);
void member_kill(struct member *member);
void member_free(struct member *member);
/* Frees the member, but leaves the worker running and confined, for the next agent. */
void member_leave(struct member *member);

/* Whether the mounts behind a mountinfo descriptor changed since the last call. */
bool mounts_changed(int mountinfo_fd);

#endif
