/* SPDX-License-Identifier: MIT */
#ifndef SBX_LIB_STORE_H
#define SBX_LIB_STORE_H

#include "lib/client.h"

/* Adds a loaded policy's text to TEXT. REVISION tells the agent later whether it is still that. */
int store_fetch(struct sbx_client *client, const char *name, struct buffer *text,
		uint64_t *revision, struct sbx_error *err);
/* The same without the revision, as the callback of a policy_request. Fails for a null CLIENT. */
int store_fetch_text(void *client, const char *name, struct buffer *text, struct sbx_error *err);

#endif
