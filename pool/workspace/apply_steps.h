/* SPDX-License-Identifier: MIT */
/*
 * The steps that write to the real folder. Each new entry is first made under a temporary name
 * beside its place, a new folder with all that it holds, and then takes that place by a rename.
 */
#ifndef SBX_POOL_WORKSPACE_APPLY_STEPS_H
#define SBX_POOL_WORKSPACE_APPLY_STEPS_H

#include "pool/workspace/journal.h"

struct apply {
	struct trail base;
	struct trail upper;
	struct changes *changes;
	struct records journal; /* ends with a pending record for each change */
	bool partial;		/* some changes have taken their place */
	struct sbx_error *err;
};

/* Adds the pending records. */
int apply_plan(struct apply *apply);
/* Makes the new entries, and notes in their records what they are. */
int apply_stage(struct apply *apply);
/* Marks as conflicts the paths that changed since they were listed. */
int apply_verify(struct apply *apply);
/* Stops at a conflict too, which it marks. */
int apply_commit(struct apply *apply);
/* Removes the temporary entries that JOURNAL names, and gives folders their modes back. */
int apply_clean(int base_fd, const struct records *journal, struct sbx_error *err);

#endif
