/* SPDX-License-Identifier: MIT */
/*
 * Plays an input to a server in this process, over real sockets. Each line is a step, chosen by its
 * first character. In a TEXT, %XX stands for a byte.
 *
 *   {...}    sends the line as a frame, with the descriptors that were made since the last one
 *   r TEXT   the same, but as bare bytes
 *   m TEXT   makes a memfd        p TEXT   a pipe       n   /dev/null        d   a folder
 *   s        makes a socket, whose other end becomes the first free connection
 *   j N      makes connection N itself such a descriptor
 *   e N TEXT overwrites the last descriptor's content from offset N
 *   c N      goes on with connection N, and connects if it is closed           x   closes it
 *   h        holds the server, or lets it go on          q   stops reading, or reads again
 *   t N      lets a second pass, and makes the server's Nth timer expire
 *
 * Capital letters are the server's own. Every reply must be a valid frame, a new connection must
 * be served at the end, and no descriptor may be left.
 */
#ifndef SBX_FUZZ_DIALOGUE_H
#define SBX_FUZZ_DIALOGUE_H

#include "../support/target.h"
#include "protocol/channel.h"

struct server {
	struct event_base *(*start)(void);
	/* Takes FD. */
	void (*connect)(int fd, unsigned int number);
	/* Returns a descriptor for the next frame, or -1. */
	int (*step)(char letter, char *text);
	/* Lets the stand-ins act between turns of the loop. Returns whether one did. */
	bool (*pump)(void);
	void (*stop)(void);
	const char *probe; /* a request that is always answered at once */
};

void dialogue_play(const struct server *server, const uint8_t *data, size_t size);

#endif
