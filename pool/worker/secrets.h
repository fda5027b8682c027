/* SPDX-License-Identifier: MIT */
/* What the worker has of a sandbox's secrets: placeholders, and the way to sbx-tls. No values. */
#ifndef SBX_POOL_WORKER_SECRETS_H
#define SBX_POOL_WORKER_SECRETS_H

#include "protocol/channel.h"

struct worker;

struct secrets {
	struct channel *tls; /* to sbx-tls, or NULL */
	bool has_had_tls;
	struct json_object *active; /* the names of the secrets that have a value */
	struct json_object *env;    /* KEY=VALUE for every command */
};

/* Serves a client's "secrets", the agent's "tls" and the proxy's "need_tls". */
int secrets_serve(void *session, struct message *request, struct sbx_error *err);
int secrets_serve_tls(void *worker, struct message *request, struct sbx_error *err);
int secrets_serve_need(void *worker, struct message *request, struct sbx_error *err);
/* Connects the proxy to sbx-tls, if the sandbox has ever had one. */
void secrets_connect_proxy(struct worker *worker);
/* ENV, which may be NULL, with the sandbox's variables in force. The caller frees the array. */
const char **secrets_environment(const struct secrets *secrets, const char *const *env);

#endif
