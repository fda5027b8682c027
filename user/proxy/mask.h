/* SPDX-License-Identifier: MIT */
/*
 * Overwrites secrets with stars in what a server sends back. A secret is recognised in either case,
 * as it is, in hexadecimal and in base64, and with the escapes of URLs and JSON in each of those.
 */
#ifndef SBX_PROXY_MASK_H
#define SBX_PROXY_MASK_H

#include <stdint.h>

#include "base/buffer.h"

/* A zeroed set is empty. */
struct masks {
	struct buffer patterns; /* each with its NUL */
	size_t span;		/* the most bytes that one match can take */
	bool inside[256];	/* whether a match can hold this byte */
	bool starts[256 * 256]; /* whether a match can start with these two */
};

/* Returns -ENOMEM or 0. */
int masks_add(struct masks *masks, const char *secret);
void masks_done(struct masks *masks);
/* Returns whether there was a secret in TEXT. */
bool masks_apply(const struct masks *masks, char *text, size_t size);

/*
 * The same for bytes that come in pieces. What could be the start of a secret has to wait for the
 * rest. If only a real start waited, a sandbox could guess a secret byte by byte from what is
 * delayed. So every last word waits, until the server has paused for longer than a sandbox can
 * make it.
 */
struct mask_stream {
	struct buffer window; /* the last bytes that were passed on, and those that wait */
	size_t passed;
};

enum mask_release {
	MASK_BUT_LAST_WORD,
	MASK_BUT_LONG_WORD, /* after a pause: a short one tells nothing */
	MASK_BUT_SECRET,    /* after a long pause: keep only what really starts like a secret */
	MASK_ALL,
};

static inline void mask_stream_add(struct mask_stream *stream, const char *data, size_t size)
{
	buffer_add(&stream->window, data, size);
}

static inline bool mask_stream_is_holding(const struct mask_stream *stream)
{
	return stream->passed < stream->window.size;
}

/* Returns the size of what may be passed on now. *DATA lasts until the stream's next call. */
size_t mask_stream_take(struct mask_stream *stream, const struct masks *masks,
			enum mask_release release, const char **data);
/* Forgets what was passed on, as far as no match can reach back to it. */
void mask_stream_trim(struct mask_stream *stream, const struct masks *masks);
void mask_stream_done(struct mask_stream *stream);

#endif
