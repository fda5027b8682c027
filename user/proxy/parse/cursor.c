// SPDX-License-Identifier: MIT
#include "proxy/parse/cursor.h"

struct cursor cursor_take(struct cursor *cursor, size_t size)
{
	const struct cursor part = { cursor->at, size };

	if (cursor->overrun || size > cursor->left) {
		*cursor = (struct cursor){ cursor->at, 0, true };
		return *cursor;
	}
	cursor->at += size;
	cursor->left -= size;
	return part;
}

uint32_t cursor_number(struct cursor *cursor, size_t size)
{
	const struct cursor bytes = cursor_take(cursor, size);
	uint32_t number = 0;

	for (size_t i = 0; i < bytes.left; i++)
		number = number << 8 | bytes.at[i];
	return number;
}

struct cursor cursor_vector(struct cursor *cursor, size_t length_size)
{
	return cursor_take(cursor, cursor_number(cursor, length_size));
}
