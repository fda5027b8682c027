/* SPDX-License-Identifier: MIT */
/* What the files of this folder share. Front ends use rpc.h. */
#ifndef SBX_RPC_STATE_H
#define SBX_RPC_STATE_H

#include "base/lock.h"
#include "rpc/rpc.h"

struct rpc_server {
	struct rpc_opts opts;
	int output_flags;	/* to restore, or -1 */
	int done_fd;		/* readable when a call has ended */
	int gone_fd;		/* readable once the client counts as gone */
	_Atomic int silence_ms; /* that ends the client, or 0 */

	/* The reading thread's own. */
	struct buffer line;
	bool overlong;
	struct buffer bytes; /* for the next message */
	uint64_t bytes_due;
	uint64_t heard_us;
	struct rpc_call *calls;

	pthread_mutex_t writing; /* also for the replies in each batch */
	bool broken;		 /* a write failed, perhaps within a line */

	pthread_mutex_t asking; /* for the rest */
	struct rpc_waiter *waiters;
	uint64_t last_id;
	bool input_ended;
};

/* LINE is NULL for one that is too long. */
typedef void rpc_line_fn(struct rpc_server *server, const char *line, size_t size);

/* lines.c. Reads once, and returns false at the end of the input. */
bool rpc_read_lines(struct rpc_server *server, rpc_line_fn *take);
/* Adds the newline to TEXT, and sends SIZE raw bytes before it. */
int rpc_write_line(struct rpc_server *server, struct buffer *text, const void *data, size_t size);

/* values.c. Replaces each lone \udc80 to \udcff in a line of JSON with its byte. */
void rpc_restore_bytes(struct buffer *line);

/* reply.c. A batch is sent when the reading thread has put its last reference. Both take NULL. */
struct rpc_batch *rpc_batch_new(void);
struct rpc_batch *rpc_batch_get(struct rpc_batch *batch);
void rpc_batch_put(struct rpc_server *server, struct rpc_batch *batch);
struct json_object *rpc_message_new(void);

/* calls.c */
void rpc_reap(struct rpc_server *server);
void rpc_cancel_all(struct rpc_server *server);

/* outgoing.c. Takes *MESSAGE if a thread waits for it. */
void rpc_take_reply(struct rpc_server *server, struct json_object **message);
void rpc_end_waits(struct rpc_server *server);

#endif
