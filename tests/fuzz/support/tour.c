// SPDX-License-Identifier: MIT
#include "tour.h"

#include <stdbool.h>
#include <string.h>

#include <sbx_table.h>

#include "target.h"

#define STOPS_MAX 40
/* They stand for all bytes without a cell: a separator, a letter and the parts of a character. */
#define OTHER_BYTES "/z\xc3\x80"

struct stop {
	uint32_t state;
	char path[STOPS_MAX + 1];
};

static bool is_listed(const struct stop *stops, size_t count, uint32_t state)
{
	for (size_t i = 0; i < count; i++)
		if (stops[i].state == state)
			return true;
	return false;
}

NOT_GUIDING void table_tour(const uint32_t *table, void (*visit)(void *context, const char *path),
			    void *context)
{
	const struct sbx_table_header *header = (const void *)table;
	struct stop stops[STOPS_MAX] = { { header->start } };
	size_t count = 1;

	for (const struct stop *from = stops; from < stops + count; from++) {
		/* The BPF programs check no bound but that of the map, which all tables share. */
		require(from->state + 255 < header->verdicts);
		for (unsigned int byte = 1; byte < 256; byte++) {
			uint32_t cell = table[from->state + byte];
			bool labelled = SBX_CELL_LABEL(cell) == byte;
			struct stop to;

			if (!labelled && !strchr(OTHER_BYTES, (int)byte))
				continue;
			to = *from;
			to.state = SBX_CELL_VALUE(labelled ? cell : table[from->state]);
			to.path[strlen(to.path)] = (char)byte;
			visit(context, to.path);
			if (count < STOPS_MAX && !is_listed(stops, count, to.state))
				stops[count++] = to;
		}
	}
}
