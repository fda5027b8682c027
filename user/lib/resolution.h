/* SPDX-License-Identifier: MIT */
/* A policy handle, and what it resolves to as the file system changes. */
#ifndef SBX_LIB_RESOLUTION_H
#define SBX_LIB_RESOLUTION_H

#include "lib/client.h"
#include "lib/profile.h"

struct asker {
	sbx_ask_fn *ask;
	void *context;
	uint64_t timeout_ms;
};

struct sbx_policy {
	struct sbx_client *client;
	char *reference;       /* absolute, if it is a file */
	char *workspace;       /* absolute, but not resolved */
	char *origin;	       /* the project's folder, if the workspace is a worktree of it */
	struct buffer protect; /* for the policy_request */
	uint64_t flags;	       /* SBX_POLICY_*, but for SBX_POLICY_DEFER */
	struct asker asker;
	int progress_fd;
	char *pinned_image, *pinned_id; /* for the policy_request */
	pthread_mutex_t lock;
	struct resolution *current;
};

#define ACQUIRE_KEY_SIZE 64

/* A policy as resolved at one time. It never changes, so threads share it. */
struct resolution {
	atomic_uint users;
	atomic_bool used;
	struct sbx_client *client;
	struct policy *policy;
	bool wants_storage;
	struct plan plan;
	struct profile *profile;
	uint64_t revision; /* of the agent's store, if the policy came from there */
	bool derived;	   /* it only builds on loaded policies, so no reload may replace it */
	char key[ACQUIRE_KEY_SIZE + 1];
};

/* Gives a reference to the current resolution, after making the folders that it needs. */
int resolution_take(struct sbx_policy *policy, bool anew, struct resolution **out,
		    struct sbx_error *err);
void resolution_put(struct resolution *resolution);
DEFINE_CLEANUP(struct resolution *, resolution_put)
#define auto_resolution auto_cleanup(resolution_put_ptr)

/* Keeps a policy's flags in the RECORD of a workspace or a snapshot, and reads them from it. */
void resolution_note_flags(struct json_object *record, uint64_t flags);
uint64_t resolution_noted_flags(struct json_object *record);

/* Keeps POLICY on the image that the RECORD of a workspace or a snapshot names, if it names one. */
int resolution_pin_image(struct sbx_policy *policy, struct json_object *record,
			 struct sbx_error *err);
/* Fails if that RECORD holds changes to another image than POLICY has now. */
int resolution_check_image(struct sbx_policy *policy, struct json_object *record,
			   struct sbx_error *err);

/* Opens the same policy for WORKSPACE, which is a worktree of ORIGIN. */
int resolution_vary(const struct sbx_policy *policy, const char *workspace, const char *origin,
		    struct sbx_policy **out, struct sbx_error *err);

DEFINE_CLEANUP(struct sbx_policy *, sbx_policy_close)
#define auto_policy_handle auto_cleanup(sbx_policy_close_ptr)

#endif
