/* SPDX-License-Identifier: MIT */
/* Background commands: they belong to the sandbox, which keeps their output and their results. */
#ifndef SBX_POOL_WORKER_JOB_H
#define SBX_POOL_WORKER_JOB_H

#include "pool/worker/worker.h"

int job_serve_start(void *owner, struct message *request, struct sbx_error *err);
int job_serve_output(void *owner, struct message *request, struct sbx_error *err);
int job_serve_follow(void *session, struct message *request, struct sbx_error *err);
int job_serve_wait(void *owner, struct message *request, struct sbx_error *err);
int job_serve_kill(void *owner, struct message *request, struct sbx_error *err);
int job_serve_watch(void *owner, struct message *request, struct sbx_error *err);
int job_serve_list(void *owner, struct message *request, struct sbx_error *err);
/* Forgets all jobs. None may still run. */
void jobs_clear(struct worker *worker);

#endif
