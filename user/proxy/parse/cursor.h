/* SPDX-License-Identifier: MIT */
/* Reading binary formats. Past the end all reads give nothing, so check once afterwards. */
#ifndef SBX_PROXY_PARSE_CURSOR_H
#define SBX_PROXY_PARSE_CURSOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cursor {
	const uint8_t *at;
	size_t left;
	bool overrun;
};

/* Moves past SIZE bytes, and returns a cursor over them. */
struct cursor cursor_take(struct cursor *cursor, size_t size);
/* A big-endian number of up to four bytes. */
uint32_t cursor_number(struct cursor *cursor, size_t size);
/* Takes a length of LENGTH_SIZE bytes, and then that many. */
struct cursor cursor_vector(struct cursor *cursor, size_t length_size);

#endif
