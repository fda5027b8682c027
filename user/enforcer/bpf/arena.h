/* SPDX-License-Identifier: MIT */
/* The tables in the kernel: one flat map, in which equal policies share a copy. */
#ifndef SBX_ENFORCER_BPF_ARENA_H
#define SBX_ENFORCER_BPF_ARENA_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct loaded_table {
	uint32_t offset;
	uint32_t words;
	const uint32_t *data;
	const char **texts; /* by rule number */
	size_t users;
	struct loaded_table *prev, *next;
};

struct arena {
	uint32_t *words;
	struct loaded_table *tables; /* by offset */
};

int arena_init(struct arena *arena, int map_fd, struct sbx_error *err);
void arena_done(struct arena *arena);
/* TABLE has been validated. Each success needs an arena_put(). */
int arena_get(struct arena *arena, const uint32_t *table, struct loaded_table **out,
	      struct sbx_error *err);
/* The same for a table that an earlier agent left there. All come before the first arena_get(). */
int arena_adopt(struct arena *arena, uint32_t offset, struct loaded_table **out,
		struct sbx_error *err);
void arena_put(struct arena *arena, struct loaded_table *table);
const struct loaded_table *arena_find(const struct arena *arena, uint32_t offset);

#endif
