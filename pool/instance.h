/* SPDX-License-Identifier: MIT */
/* The agent's side of one worker: its process, its cgroups and its place in the enforcer. */
#ifndef SBX_POOL_INSTANCE_H
#define SBX_POOL_INSTANCE_H

#include "enforcer/enforcer.h"
#include "pool/env.h"
#include "pool/state_file.h"
#include "protocol/channel.h"

enum instance_state {
	INSTANCE_STARTING,
	INSTANCE_IDLE,
	INSTANCE_CHECKING, /* asked to reset or to show that it lives */
	INSTANCE_LEASED,
	INSTANCE_DYING,
};

struct instance;

/* Called only from the event loop. */
struct instance_handlers {
	void (*idle)(struct instance *instance);
	/* It did not start, broke or would not reset. The handler must call instance_kill(). */
	void (*failed)(struct instance *instance, const struct sbx_error *err);
	/* Its processes and cgroups are gone. The handler must call instance_free(). */
	void (*gone)(struct instance *instance);
	/* A denial, a loss, or a command's start or end. */
	void (*event)(struct instance *instance, struct message *message);
};

struct instance_context {
	struct event_base *loop;
	struct pool_env *env;
	struct enforcer *enforcer;
	/* For the sockets to a user's processes. Returns NULL if memory is short. */
	struct wire_guard *(*guard_for)(void *owner, uid_t uid);
	void *owner;
	const struct instance_handlers *handlers;
};

/* What the workers of a bucket have in common. */
struct instance_config {
	struct identity identity;
	char *policy;
	char *workspace;
	struct spec spec;
};

struct instance {
	const struct instance_context *context;
	const struct instance_config *config;
	const struct spec *spec; /* its config's, or `revised` */
	struct spec revised;
	struct wire_guard *guard;
	char name[INSTANCE_NAME_SIZE];
	int state_file_fd; /* or -errno, and then no later agent can adopt it */
	struct lease_terms terms;
	uint64_t started_us;
	enum instance_state state;
	struct sidecar *sidecars;
	struct cgroup_box box;
	struct confinement confinement;
	struct channel *control;
	struct event *exited;
	struct event *deadline;
	pid_t pid;
	int pidfd;
	int watch_fd;	   /* from its sandbox_report */
	bool confined;	   /* its sandbox_report has arrived */
	uint64_t clients;  /* how many connections it was sent */
	bool vacant;	   /* still leased, but it has reset since its last client */
	uint64_t reset_ms; /* timeout for a reset that it has yet to be asked for */
	uint64_t heard_us;
	bool spent; /* it has used the network, and keeps traces of that */

	/* The pool's. */
	struct bucket *bucket;
	void *lease;
	unsigned int uses;
	bool stale;
	uint64_t idle_since_us;
	struct instance *prev, *next;
};

/* CONFIG must outlive the instance. */
int instance_start(const struct instance_context *context, const struct instance_config *config,
		   uint64_t timeout_ms, struct instance **out, struct sbx_error *err);
/*
 * Adopts a leased worker. Returns NULL if memory is short. Unless *ALIVE is set, the caller must
 * kill the instance.
 */
struct instance *instance_adopt(const struct instance_context *context,
				const struct instance_config *config,
				const struct state_file *entry, bool *alive);
/* Writes instance->terms to the state file, for the next agent. */
int instance_record_terms(const struct instance *instance);
/* Names its lease, also for the next agent. The worker is not reused afterwards. */
int instance_name_lease(struct instance *instance, const char *name);
/* Gives a leased worker the table, network and profile of SPEC. It is not reused afterwards. */
int instance_revise(struct instance *instance, const struct spec *spec, struct sbx_error *err);
/* After either, the worker fails unless it reports "ready" within the timeout. */
void instance_ping(struct instance *instance, uint64_t timeout_ms);
void instance_reset(struct instance *instance, uint64_t timeout_ms);
/* Makes a socket pair for a client, unless the worker is busy. The caller closes both ENDS. */
int instance_open_connection(const struct instance *instance, int ends[2]);
/* Sends END to the worker. A created sandbox's worker keeps running after its last client. */
void instance_connect(struct instance *instance, int end);
/* Delivers the events that the worker has sent so far. */
void instance_catch_up(struct instance *instance);
/* Delivers pending events and disconnects. Later ones wait in the worker for the next agent. */
void instance_hang_up(struct instance *instance);
/* Whether the sandbox now differs from a newly started one, as when one of its mounts has gone. */
bool instance_has_changed(const struct instance *instance);
void instance_kill(struct instance *instance);
void instance_free(struct instance *instance);
/* Frees the instance, but leaves the worker running and confined, for the next agent. */
void instance_leave(struct instance *instance);

#endif
