/* SPDX-License-Identifier: MIT */
/* Copies of a layer and of a sandbox's temporary folders, and the quota on those that are kept. */
#ifndef SBX_WORKSPACE_OVERLAY_SNAPSHOT_H
#define SBX_WORKSPACE_OVERLAY_SNAPSHOT_H

#include "workspace/store.h"

#define SNAPSHOT_QUOTA_DEFAULT (10ULL << 30)

/* A sandbox's private folders, in the order of floor_folders. One that it lacks is -1. */
#define TEMPORARY_COUNT 3
struct temporaries {
	int fds[TEMPORARY_COUNT];
};
#define TEMPORARIES_CLOSED         \
	{                          \
		{                  \
			-1, -1, -1 \
		}                  \
	}
void temporaries_close(struct temporaries *folders);
#define auto_temporaries auto_cleanup(temporaries_close)

/* Opens the copies in a store entry's folder. */
int temporaries_open(int folder_fd, struct temporaries *folders, struct sbx_error *err);
int temporaries_copy(const struct temporaries *from, const struct temporaries *to,
		     struct sbx_error *err);

/* A snapshot that is being taken. snapshot_done() removes it unless snapshot_fill() succeeded. */
struct snapshot {
	struct store_entry stored; /* from store_entry_make() */
	bool whole;
};
int snapshot_fill(struct snapshot *snapshot, const struct store_entry *workspace,
		  const struct temporaries *folders, struct sbx_error *err);
void snapshot_done(struct snapshot *snapshot);

/* Its record, which the caller puts. */
int snapshot_describe(const char *id, struct json_object **record, struct sbx_error *err);
/* Fails unless it was taken in the folder ORIGIN. */
int snapshot_open(const char *id, const char *origin, struct store_entry *stored,
		  struct sbx_error *err);
/* Sets the quota unless BYTES is 0, and gives it and what is used. */
int snapshot_quota(uint64_t bytes, uint64_t *quota, uint64_t *used, struct sbx_error *err);

#endif
