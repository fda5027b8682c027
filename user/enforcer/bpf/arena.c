// SPDX-License-Identifier: MIT
#include "enforcer/bpf/arena.h"

#include <string.h>
#include <sys/mman.h>
#include <utlist.h>

#include <sbx_bpf.h>

#include "base/cleanup.h"
#include "rules/table.h"

#define ARENA_BYTES (SBX_ARENA_WORDS * sizeof(uint32_t))

_Static_assert(SBX_TABLE_OFFSET_MAX + SBX_TABLE_WORDS_MAX < SBX_ARENA_WORDS,
	       "the last table must fit");

int arena_init(struct arena *arena, int map_fd, struct sbx_error *err)
{
	void *words = mmap(NULL, ARENA_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, map_fd, 0);

	/* A worker must not inherit it, and copying its page tables would slow each start. */
	if (words == MAP_FAILED || madvise(words, ARENA_BYTES, MADV_DONTFORK) < 0)
		return error_system(err, errno, "cannot map the tables");
	*arena = (struct arena){ .words = words };
	return 0;
}

static void table_free(struct arena *arena, struct loaded_table *table)
{
	DL_DELETE(arena->tables, table);
	free((void *)table->texts);
	free(table);
}

void arena_done(struct arena *arena)
{
	while (arena->tables)
		table_free(arena, arena->tables);
	if (arena->words)
		munmap(take_ptr(&arena->words), ARENA_BYTES);
}

/* Returns the offset of the first gap that is large enough, and the table after it. */
static uint32_t find_gap(const struct arena *arena, uint32_t words, struct loaded_table **after)
{
	uint32_t offset = 0;

	for (*after = arena->tables; *after && (*after)->offset - offset < words;
	     *after = (*after)->next)
		offset = (*after)->offset + (*after)->words;
	return offset;
}

/* Takes note of a table at OFFSET, which lies before AFTER. */
static int insert(struct arena *arena, uint32_t offset, struct loaded_table *after,
		  struct loaded_table **out, struct sbx_error *err)
{
	const uint32_t *data = arena->words + offset;
	struct loaded_table *loaded = malloc(sizeof(*loaded));

	if (!loaded)
		return error_memory(err);
	*loaded = (struct loaded_table){ offset, ((const struct sbx_table_header *)data)->words,
					 data, table_texts(data), .users = 1 };
	DL_PREPEND_ELEM(arena->tables, after, loaded);
	if (!loaded->texts) {
		table_free(arena, loaded);
		return error_memory(err);
	}
	*out = loaded;
	return 0;
}

int arena_adopt(struct arena *arena, uint32_t offset, struct loaded_table **out,
		struct sbx_error *err)
{
	struct loaded_table *after = arena->tables;
	size_t words;

	while (after && after->offset < offset)
		after = after->next;
	if (after && after->offset == offset) {
		after->users++;
		*out = after;
		return 0;
	}
	if (offset > SBX_TABLE_OFFSET_MAX)
		return error_set(err, SBX_ERR_INVALID, "a table lies outside the arena");
	words = ((const struct sbx_table_header *)(arena->words + offset))->words;
	return table_validate(arena->words + offset,
			      (words <= SBX_TABLE_WORDS_MAX ? words : 0) * sizeof(uint32_t), err)
		       ?: insert(arena, offset, after, out, err);
}

int arena_get(struct arena *arena, const uint32_t *table, struct loaded_table **out,
	      struct sbx_error *err)
{
	uint32_t words = ((const struct sbx_table_header *)table)->words;
	struct loaded_table *loaded, *after;
	uint32_t offset;

	DL_FOREACH(arena->tables, loaded) {
		if (loaded->words == words &&
		    !memcmp(loaded->data, table, words * sizeof(*table))) {
			loaded->users++;
			*out = loaded;
			return 0;
		}
	}
	offset = find_gap(arena, words, &after);
	if (offset > SBX_TABLE_OFFSET_MAX)
		return error_set(err, SBX_ERR_LIMIT, "the policies in use fill the agent's %zu MiB",
				 ARENA_BYTES >> 20);
	memcpy(arena->words + offset, table, words * sizeof(*table));
	return insert(arena, offset, after, out, err);
}

void arena_put(struct arena *arena, struct loaded_table *table)
{
	if (table && !--table->users)
		table_free(arena, table);
}

const struct loaded_table *arena_find(const struct arena *arena, uint32_t offset)
{
	const struct loaded_table *table;

	DL_FOREACH(arena->tables, table)
		if (table->offset == offset)
			break;
	return table;
}
