/* SPDX-License-Identifier: MIT */
/*
 * The supervisor: threads of the worker that judge a command's file calls by the policy's table,
 * and make the allowed ones for it. docs/supervisor.md says why that is sound.
 *
 * It lives in PID 1, so no command can stop or kill it, and none outlives it. Its threads never use
 * the heap, which the worker's children go on using after a fork. The functions here are for the
 * worker's main thread.
 */
#ifndef SBX_POOL_WORKER_SUPERVISOR_SUPERVISOR_H
#define SBX_POOL_WORKER_SUPERVISOR_SUPERVISOR_H

#include <sys/types.h>

#include <sbx_bpf.h>

#include "pool/worker/cmd_cgroup.h"
#include "protocol/spec.h"
#include "rules/denial.h"

struct supervisor_setting {
	const struct spec *spec;
	const struct cmd_cgroups *cgroups;
	unsigned int landlock_abi;
	dev_t devices[SBX_FS_COUNT]; /* of the sandbox's own file systems, or 0 */
	int host_proc_fd;	     /* the agent's /proc, which has the IDs that reports give */
};

/* Comes before the worker's own seccomp filter. SETTING's pointers must stay valid. */
int supervisor_init(const struct supervisor_setting *setting, struct sbx_error *err);
/* Puts the calling thread, and all that it starts, under supervision. Returns -errno or 0. */
int supervisor_attach(void);
/* After supervisor_attach(), from a thread that is not supervised and has CAP_SYS_PTRACE. */
int supervisor_start(struct sbx_error *err);

/* Checks the table in the memfd FD, and judges all later calls by it. */
int supervisor_replace_table(int fd, struct sbx_error *err);
/* Readable while there are reports to take. */
int supervisor_reports_fd(void);
/*
 * The texts are raw. A denial without an `op` is a count of those that found no room. One with a
 * `seq` is a question, whose call waits for supervisor_answer() with that ID.
 */
typedef void supervisor_report_fn(void *context, uint64_t cmd_cgroup, const struct denial *denial);
void supervisor_take_reports(supervisor_report_fn *take, void *context);
void supervisor_answer(uint64_t id, bool allowed);

/* Returns once each of git's files that a command has written and closed is installed or refused.
 */
void supervisor_finish_reviews(void);

/* Whether it is in the middle of a call, which may be that of a process that has been killed. */
bool supervisor_is_busy(void);
/* While the commands are frozen, blocked calls are aborted. The kernel restarts them later. */
void supervisor_set_frozen(bool frozen);
/* Passes the calls of that thread, which must run only sbx's code, to the kernel. 0 is none. */
void supervisor_exempt(pid_t pid);
/* With no command left: forgets what it knows of them. */
void supervisor_reset(void);
unsigned int supervisor_thread_count(void);
/* Around a fork, so that no thread is being created, which would hold a malloc lock. */
void supervisor_hold_threads(bool hold);

#endif
