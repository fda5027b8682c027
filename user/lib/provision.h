/* SPDX-License-Identifier: MIT */
/* Starting a sandbox on a workspace that a provider makes. */
#ifndef SBX_LIB_PROVISION_H
#define SBX_LIB_PROVISION_H

#include "lib/recovery.h"

/* With the kind of workspace and the snapshot that the order's options name. */
int provision_start(struct sbx_policy *policy, struct sandbox_order *order,
		    struct sbx_sandbox **out, struct sbx_error *err);
/*
 * Starts the sandbox of STORED, with copies of the FOLDERS unless that is NULL. After a failure the
 * sandbox may run, and the record may not say so.
 */
int provision_start_in(struct sbx_policy *policy, struct store_entry *stored,
		       struct sandbox_order *order, const struct temporaries *folders,
		       struct sbx_sandbox **out, struct sbx_error *err);
/* The policy that a workspace's RECORD was started with. */
int provision_reopen_policy(struct sbx_client *client, struct json_object *record,
			    struct sbx_policy **out, struct sbx_error *err);

#endif
