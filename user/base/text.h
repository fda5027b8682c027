/* SPDX-License-Identifier: MIT */
/* Making untrusted bytes safe to show. */
#ifndef SBX_BASE_TEXT_H
#define SBX_BASE_TEXT_H

#include "base/buffer.h"

bool text_is_ascii(const char *text, size_t size);
/* The size of the valid UTF-8 character at TEXT, or 0 if there is none within SIZE bytes. */
size_t utf8_char_size(const char *text, size_t size);
/* The largest size up to SIZE that does not end inside a character. */
size_t utf8_cut(const char *text, size_t size);
/* Adds TEXT with U+FFFD for each byte that is not valid UTF-8. */
void utf8_repair(struct buffer *out, const char *text, size_t size);

/*
 * Adds TEXT with \xNN for each byte of a control character, a direction override or invalid
 * UTF-8. A backslash is doubled only before an x or another backslash, so the result is
 * unambiguous and ordinary patterns read as they were written.
 */
void text_escape(struct buffer *out, const char *text, size_t size);
/* Undoes that, except for a NUL. */
void text_unescape(struct buffer *out, const char *text);
/* For serialised JSON: adds it with \uNNNN for the same characters, and U+FFFD for bad bytes. */
void text_escape_json(struct buffer *out, const char *text, size_t size);
/*
 * Prints TEXT with terminal control characters escaped. Text that is escaped already is unchanged.
 */
void text_print(FILE *stream, const char *text);

#endif
