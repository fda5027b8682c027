/* SPDX-License-Identifier: MIT */
/*
 * A restore ends a sandbox and starts another. Once it has begun, whoever comes next finishes it.
 */
#ifndef SBX_LIB_RESTORE_H
#define SBX_LIB_RESTORE_H

#include "lib/recovery.h"

/* Does nothing unless a restore of ID is under way, or was interrupted. */
int restore_resume(struct sbx_client *client, const char *id, struct sbx_error *err);
/* In snapshot.c: recovery_open_overlay(), with the error that a snapshot, fork or restore gives. */
int snapshot_open_source(struct sbx_client *client, const char *id, const char *verb,
			 struct store_entry *stored, struct sbx_error *err);

#endif
