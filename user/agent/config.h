/* SPDX-License-Identifier: MIT */
/* The agent's settings, from its config file. */
#ifndef SBX_AGENT_CONFIG_H
#define SBX_AGENT_CONFIG_H

#include "pool/pool.h"

#define DEFAULT_CONFIG "/etc/sbx/sbxd.json"

struct config {
	const char *path; /* of the file, unless that is the default one */
	const char *socket;
	const char *enforcer;
	const char *group;     /* NULL for the default */
	const char *state_dir; /* NULL for the default */
	const char *cgroup;    /* NULL for the default */
	struct pool_settings pool;
	char *proxy_env[4];	  /* null-terminated; see proxy_start.h */
	struct json_object *json; /* owns the texts that came from the file */
};

/* Sets the defaults, then what the file says. For a null PATH, the default file if there is one. */
int config_read(struct config *config, const char *path, struct sbx_error *err);
void config_done(struct config *config);

#endif
