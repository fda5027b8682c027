/* SPDX-License-Identifier: MIT */
/*
 * A JSON-RPC 2.0 server with one client, a message or a batch a line. It knows no method. One
 * thread reads, and hands each message to the front end. Any thread may send, and waits while the
 * client does not read.
 *
 * With `carries_bytes`, a line "#N" and N raw bytes may come before a message, to which they
 * belong. They are counted outside the JSON, so that they are never read as messages after a bad
 * one.
 */
#ifndef SBX_RPC_RPC_H
#define SBX_RPC_RPC_H

#include "base/field.h"

#define RPC_LINE_MAX (64U << 20) /* from the client, and of the replies to one batch */
#define RPC_BATCH_MAX 64
#define RPC_BYTES_MAX (4U << 20) /* before one message from the client */
#define RPC_CALLS_DEFAULT 64

enum rpc_code {
	RPC_PARSE = -32700,
	RPC_INVALID_REQUEST = -32600,
	RPC_NO_METHOD = -32601,
	RPC_INVALID_PARAMS = -32602,
	RPC_INTERNAL = -32603,
};

struct rpc_server;

/* It lasts until the function that was given it returns. */
struct rpc_request {
	struct rpc_server *server;
	const char *method;
	struct json_object *params; /* NULL unless they are an object */
	int cancel_fd;		    /* on its own thread: readable once no reply is wanted */
	struct json_object *id;
	void *data; /* the front end's, to pass through rpc_spawn() */

	/* The server's own. */
	struct json_object *message;
	struct rpc_batch *batch;
};

typedef void rpc_request_fn(void *context, struct rpc_request *request);

struct rpc_opts {
	int input_fd;
	int output_fd; /* the caller blocks or ignores SIGPIPE */
	int stop_fd;   /* once it is readable it must stay so; or -1 */
	/* Both run on the reading thread, so a request that takes time needs rpc_spawn(). */
	rpc_request_fn *request;
	void (*notification)(void *context, const char *method, struct json_object *params);
	void *context;
	/* For requests that have a thread, and for those that the client has yet to answer. */
	unsigned int calls_max; /* default: RPC_CALLS_DEFAULT */
	bool ends_with_input;	/* the end of the input cancels all requests */
	bool carries_bytes;	/* also, \udc80 to \udcff in a string stand for single bytes */
};

int rpc_server_new(const struct rpc_opts *opts, struct rpc_server **out, struct sbx_error *err);
/*
 * Serves until the input has ended and so has each request. If the output is closed or `stop_fd`
 * is readable, it cancels them all first.
 */
void rpc_server_run(struct rpc_server *server);
/* No other thread may still use it. */
void rpc_server_free(struct rpc_server *server);

/* A request gets one of these two, or none if it was cancelled. They take RESULT and DATA. */
void rpc_reply(struct rpc_request *request, struct json_object *result);
/* DATA may be NULL. */
void rpc_refuse(struct rpc_request *request, int code, const char *message,
		struct json_object *data);

/* These four are for the reading thread. */
/*
 * Hands REQUEST to BODY on a thread of its own, or refuses it and returns false. The caller must
 * not use it again.
 */
bool rpc_spawn(struct rpc_request *request, rpc_request_fn *body);
/* Makes the `cancel_fd` of the request with that ID readable, if there is one. */
void rpc_cancel(struct rpc_server *server, struct json_object *id);
/* Takes the bytes of the message that is being handed over. Too many have set `failed`. */
struct buffer rpc_take_bytes(struct rpc_server *server);
/* Treats the client as gone once nothing has come from it for that long. 0 is for ever. */
void rpc_limit_silence(struct rpc_server *server, int ms);

/* Takes PARAMS. Returns -EPIPE once nothing more can be sent. */
int rpc_notify(struct rpc_server *server, const char *method, struct json_object *params);
/* The same, after SIZE raw bytes. */
int rpc_notify_bytes(struct rpc_server *server, const char *method, struct json_object *params,
		     const void *data, size_t size);
/*
 * Sends a request to the client and waits for its result, which the caller puts. Not for the
 * reading thread. Takes PARAMS, and sets *ID once it has chosen one. Fails with -ECANCELED once
 * CANCEL_FD is readable, -EREMOTEIO if the client answers with an error, -EPIPE if it can no longer
 * answer, and -EBUSY at the limit.
 */
int rpc_ask(struct rpc_server *server, const char *method, struct json_object *params,
	    int cancel_fd, uint64_t *id, struct json_object **result);

/* Whether VALUE is a string or a whole number. */
bool rpc_is_id(struct json_object *value);
bool rpc_is_same_id(struct json_object *one, struct json_object *other);

/* These two make values that can only be sent, or NULL without memory. */
/* Takes TEXT, which is JSON already. */
struct json_object *rpc_verbatim(char *text);
/* A string in which each byte that is not UTF-8 is one of \udc80 to \udcff. */
struct json_object *rpc_exact_string(const char *text);

#endif
