/* SPDX-License-Identifier: MIT */
/* sbx-worker: PID 1 of a sandbox. It starts commands for its clients and never blocks on them. */
#ifndef SBX_POOL_WORKER_WORKER_H
#define SBX_POOL_WORKER_WORKER_H

#include <sbx_bpf.h>

#include "pool/worker/cmd_cgroup.h"
#include "pool/worker/landlock.h"
#include "pool/worker/machine.h"
#include "pool/worker/passed.h"
#include "pool/worker/proxy.h"
#include "pool/worker/questions.h"
#include "pool/worker/reset.h"
#include "pool/worker/runtime.h"
#include "pool/worker/secrets.h"
#include "protocol/channel.h"

struct worker {
	struct event_base *loop;
	struct spec spec;
	uint64_t key[2]; /* see filter.h */
	int null_fd;
	dev_t devices[SBX_FS_COUNT];
	struct landlock landlock;
	struct runner *supervised, *confined; /* see supervision.h */
	struct cmd_cgroups cgroups;
	struct baseline baseline;
	struct channel *control; /* NULL while there is no agent */
	bool heard;		 /* an agent reads events from `control` */
	const struct request_kind *agent_routes;
	void (*unattended)(struct worker *worker); /* called when the last session has closed */
	struct event *adopt_listener;		   /* NULL if no other agent will come */
	struct event *expiry;
	bool orphaned;		     /* its first agent has gone, so it serves no other job */
	struct json_object *backlog; /* queued events; see events.h */
	uint64_t lost;
	struct proxy proxy;
	struct machine machine;
	struct secrets secrets;
	struct questions questions;
	struct runtime runtime;
	const struct step *modules; /* the STEP_MODULES of the spec, or NULL */
	struct json_object *labels; /* of this job, for the log; may be NULL */
	struct session *sessions;
	struct command *commands;
	struct job *jobs;
	struct drain *drains;
	uint64_t clients;  /* connections that the agent has sent */
	uint64_t reset_at; /* `clients` when the last reset began */
	uint64_t last_job;
	uint64_t commands_started;
	uint64_t cpu_us_before; /* used by earlier jobs */
	bool keep;		/* a created sandbox, which lives on without clients */
	bool tainted;		/* a command timed out */
	bool spent;		/* its proxy has served a job, or was replaced */
	unsigned int freezers;	/* sessions that keep it frozen */
	bool resetting;
	bool parting; /* the sandbox has ended; waiting only to give an agent the last events */
};

/* One client connection. A foreground command ends with it. */
struct session {
	struct worker *worker;
	struct channel *channel;
	struct command *command;
	struct exec_files *exec_files; /* for its next command */
	struct passed passed;	       /* likewise */
	int module_cache_fd;	       /* likewise, or -1 */
	struct json_object *waiting;   /* the request that is answered when a command or job ends */
	uint64_t awaited_job;
	struct json_object *watching;
	struct event *freezer; /* while it keeps the sandbox frozen */
	uint64_t freeze_by_us;
	struct session *prev, *next;
};

/* Takes *FD on success, and on failure tells the peer. */
void session_open(struct worker *worker, int *fd);
void session_close(struct session *session);
/* Keeps REQUEST to be answered later, unless another one waits already. */
int session_defer(struct session *session, struct message *request, struct sbx_error *err);
/* Takes REPLY, gives it the waiting request's ID and sends it. */
void session_finish(struct session *session, struct json_object *reply);

#endif
