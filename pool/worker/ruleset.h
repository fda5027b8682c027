/* SPDX-License-Identifier: MIT */
/* A Landlock ruleset under construction. All return -errno or 0. */
#ifndef SBX_POOL_WORKER_RULESET_H
#define SBX_POOL_WORKER_RULESET_H

#include "base/landlock_abi.h"

#define FS_READ (FS_READ_FILE | FS_READ_DIR)
#define FS_WRITE                                                                      \
	(FS_WRITE_FILE | FS_REMOVE_DIR | FS_REMOVE_FILE | FS_MAKE_DIR | FS_MAKE_REG | \
	 FS_MAKE_SOCK | FS_MAKE_FIFO | FS_MAKE_SYM | FS_REFER | FS_TRUNCATE)

struct ruleset {
	struct ruleset_attributes handled;
	int fd;
	uint64_t digest; /* of its rules for files, in any order */
};

/* For noticing change, not for withstanding an attack. */
static inline uint64_t hash_mix(uint64_t hash, uint64_t value)
{
	uint64_t mixed = (hash * 0x9e3779b97f4a7c15ULL ^ value) * 0xbf58476d1ce4e5b9ULL;

	return mixed ^ mixed >> 31;
}

int ruleset_open(struct ruleset *ruleset);
/* Grants the part of ACCESS that the ruleset handles and that applies to the file's type. */
int ruleset_grant(struct ruleset *ruleset, int fd, uint64_t access);
/* Skips an absent path, and a symlink, whose target the policy decides separately. */
int ruleset_grant_path(struct ruleset *ruleset, const char *path, uint64_t access);
/* FLAGS are PORT_*. */
int ruleset_grant_ports(struct ruleset *ruleset, unsigned int flags, uint64_t first, uint64_t last);

#endif
