/* SPDX-License-Identifier: MIT */
/* The client's ends of a command's stdio: pipes, or one terminal. None of them ever blocks. */
#ifndef SBX_LIB_STREAMS_H
#define SBX_LIB_STREAMS_H

#include "lib/sandbox.h"

struct streams {
	int ends[3];   /* -1 where the caller gave a descriptor */
	bool ended[3]; /* an output end stays open, so that it can still be taken out of an epoll
			  set */
	int theirs[3];
	int master; /* or -1 */
	struct buffer input;
	size_t input_sent;
	bool input_ends;
	bool mid_line; /* the input so far ends within a line */
};

/* Sets STDIO to what the command is to get. STREAMS needs streams_done() even after a failure. */
int streams_open(struct streams *streams, struct sbx_sandbox *sandbox,
		 const struct sbx_exec_opts *opts, int stdio[3], struct sbx_error *err);
/* Once the command's ends have been sent. */
void streams_started(struct streams *streams);
void streams_done(struct streams *streams);

/* A null DATA ends the input. */
int streams_queue(struct streams *streams, const void *data, size_t size, struct sbx_error *err);
void streams_flush(struct streams *streams);
bool streams_want_to_write(const struct streams *streams);
bool streams_is_open(const struct streams *streams, int stream);
/* Reads stdout (1) or stderr (2). Returns 0 if there is nothing now. */
size_t streams_read(struct streams *streams, int stream, char *data, size_t size);
int streams_resize(const struct streams *streams, unsigned int rows, unsigned int columns,
		   struct sbx_error *err);

#endif
