/* SPDX-License-Identifier: MIT */
/* The agent's side of an enforcer. The client's side is in user/plan/plan.h. */
#ifndef SBX_ENFORCER_ENFORCER_H
#define SBX_ENFORCER_ENFORCER_H

#include <sys/types.h>

#include <sbx_bpf.h>

#include "base/host.h"
#include "protocol/spec.h"
#include "rules/denial.h"

/* The cgroup that the agent's sandboxes lie below. */
struct enforcer_home {
	int fd; /* -1 if there is none */
	const char *name;
	const char *path;
	uint64_t id;
	unsigned int level;
	bool populated; /* by the sandboxes of an earlier agent */
};

/* One sandbox, as an enforcer knows it. */
struct confinement {
	uint64_t worker_id;
	uint64_t jobs_id;
	struct loaded_table *table;
	size_t table_bytes; /* 0 while the table is the one that prepare() got */
};

struct denial_sink {
	void (*denied)(void *context, const struct sbx_origin *origin, const struct denial *denial);
	/* An origin with a cmd_cgroup of 0 means that the command is not known. */
	void (*lost)(void *context, const struct sbx_origin *origin, uint64_t count);
	/* Until this has returned, the enforcer keeps the denials for the next agent. */
	void (*commit)(void *context);
	void *context;
};

struct enforcer {
	const struct enforcer_ops *ops;
	unsigned int landlock_abi;
	int denials_fd; /* readable when drain() has work; -1 if no denial is ever reported */
};

struct enforcer_ops {
	const char *name;
	/* Succeeds only where the enforcer demonstrably works. */
	int (*open)(const struct enforcer_home *home, struct enforcer **out, struct sbx_error *err);
	/* Processes that are still confined stay confined. */
	void (*close)(struct enforcer *enforcer);
	/* Checks the parts of a client's spec that concern this enforcer. */
	int (*accept)(const struct spec *spec, struct sbx_error *err);
	/* Before the worker exists. */
	int (*prepare)(struct enforcer *enforcer, struct confinement *confinement,
		       const struct spec *spec, struct sbx_error *err);
	/* Once its private file systems are known, and before the first command. */
	int (*bind)(struct enforcer *enforcer, struct confinement *confinement,
		    const dev_t devices[SBX_FS_COUNT], struct sbx_error *err);
	/* In place of prepare() and bind(), for a sandbox of an earlier agent. */
	int (*adopt)(struct enforcer *enforcer, struct confinement *confinement,
		     struct sbx_error *err);
	/* Changes what it can of a running sandbox's rules, in one step. */
	int (*rebind)(struct enforcer *enforcer, struct confinement *confinement,
		      const struct spec *spec, struct sbx_error *err);
	/* Waits until no check uses the rules from before a rebind(). */
	void (*settle)(struct enforcer *enforcer);
	/* After settle() or the last adopt(), and a drain: frees what no sandbox uses any more. */
	void (*prune)(struct enforcer *enforcer);
	/* Once its processes are gone, or after prepare() failed or was never called. */
	void (*forget)(struct enforcer *enforcer, struct confinement *confinement);
	/* Delivers a batch, or with ALL every denial so far. Returns false if that failed. */
	bool (*drain)(struct enforcer *enforcer, const struct denial_sink *sink, bool all);
};

extern const struct enforcer_ops enforcer_bpf;
extern const struct enforcer_ops enforcer_landlock;

/* Opens the named enforcer, or for "auto" the best. PASSED_OVER says why that is not the first. */
int enforcer_open(const char *name, const struct enforcer_home *home, struct enforcer **out,
		  struct sbx_error *passed_over, struct sbx_error *err);
/* Removes the pins of every agent whose cgroups are gone, this one included. */
void enforcer_sweep(void);

#endif
