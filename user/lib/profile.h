/* SPDX-License-Identifier: MIT */
/*
 * The part of a policy that clients apply to each command. The agent keeps it as text, for those
 * who attach to a created sandbox. It never changes, and is shared by counting its users.
 */
#ifndef SBX_LIB_PROFILE_H
#define SBX_LIB_PROFILE_H

#include <stdatomic.h>
#include <sys/types.h>

#include "plan/plan.h"

struct profile {
	atomic_uint users;
	char *text;
	const char *workspace;
	const char *policy_hash; /* in hexadecimal; may be NULL */
	const char *isolation;
	const char **env_pass;
	const char **env_set;
	const char **secrets;		   /* the sources that net.http and `secrets` name */
	struct json_object *secret_grants; /* from policy_secret_grants() */
	bool own;			   /* this user wrote it, so its secrets may be read */
	const char **unenforced;
	const char **warnings;
	const char **unguarded;	  /* as in the plan; may be NULL */
	const char **git_folders; /* likewise */
	uint64_t timeout_ms;
	uint64_t output_limit;
	bool chooses_ports;	   /* net.listen has an entry 0:PORT */
	bool proxied;		   /* the sandbox reaches the network through sbx-proxy */
	struct json_object *tools; /* the section, for policy/read/tools.h; may be NULL */
	struct json_object *json;  /* owns the strings */
};

/* LOADED is a loaded policy's request, or NULL. A live change needs what went into that again. */
int profile_from_plan(const struct plan *plan, const struct policy_request *loaded,
		      struct profile **out, struct sbx_error *err);
int profile_from_text(const char *text, struct profile **out, struct sbx_error *err);
/* For one made from text. Another user's profile must not choose among this caller's data. */
void profile_set_owner(struct profile *profile, uid_t owner);
struct profile *profile_get(struct profile *profile);
void profile_put(struct profile *profile);

/* A command's environment, as one allocation that the caller frees. OVERRIDES may be NULL. */
int profile_environment(const struct profile *profile, const char *const *overrides, char ***out,
			struct sbx_error *err);

#endif
