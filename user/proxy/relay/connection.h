/* SPDX-License-Identifier: MIT */
/* A TCP client of the proxy: what it holds, and the ways in which it can end. */
#ifndef SBX_PROXY_RELAY_CONNECTION_H
#define SBX_PROXY_RELAY_CONNECTION_H

#include "proxy/parse/http.h"
#include "proxy/relay/dial.h"
#include "proxy/relay/proxy.h"

/* How the client can still be told of a failure. */
enum dialect {
	DIALECT_NONE, /* only by a reset */
	DIALECT_CONNECT,
	DIALECT_FORWARD,
	DIALECT_SOCKS,
	DIALECT_TLS,
};

typedef void connection_step(struct connection *connection);

struct connection {
	struct proxy *proxy;
	struct connection *prev, *next;
	int client, server;
	uint16_t source_port;
	enum dialect dialect;
	struct flow up, down; /* from the client, and to it */

	/* What was allowed, to be judged again if the rules change. */
	enum {
		PURPOSE_NONE,
		PURPOSE_OUTBOUND,
		PURPOSE_INBOUND
	} purpose;
	struct endpoint target;
	struct addresses peers;	      /* those that may be dialled, then the one that was */
	struct endpoint *server_name; /* from a TLS hello, if it is not the target */
	struct upstream *upstream;    /* a copy of the one that may lead to the target, or NULL */
	bool through_upstream;
	bool is_direct;	   /* the client knows of no proxy */
	bool is_approved;  /* by the user, who was asked */
	bool is_decrypted; /* its server is now sbx-tls */

	/* A plain HTTP request. */
	bool wants_tls;
	struct http_body body;
	enum {
		UPGRADE_NONE,
		UPGRADE_ASKED,
		UPGRADE_AGREED
	} upgrade;

	/* What it waits for. */
	struct lookup *lookup;
	struct dial *dial;
	struct worker_rpc *rpc;
	connection_step *reported;
	connection_step *decrypted;
	struct buffer withheld; /* an answer, until the worker has its report */
	struct event timer;
	connection_step *expired;
	uint64_t idle_ms;
};

/* Accepts a client, with no step under way yet. NULL if there was none, or it was turned away. */
struct connection *connection_accept(struct proxy *proxy, int listener);
/* Takes the socket that a dial gave. */
void connection_set_server(struct connection *connection, int fd);
/* Replaces the timeout. */
void connection_set_timer(struct connection *connection, uint64_t ms, connection_step *expired);
/* Leaves only the timeout of a connection that is half closed. */
void connection_clear_timer(struct connection *connection);
/* Reports RULING about TARGET, and calls THEN once the worker has it, which may be at once. */
void connection_report(struct connection *connection, const char *target, struct ruling ruling,
		       connection_step *then);

/* These end whatever is under way. The connection is freed later, from the loop. */
void connection_close(struct connection *connection);
void connection_reset(struct connection *connection);
/* Tells the client why, as far as its dialect can. SOCKS_CODE is for that dialect. */
void connection_fail(struct connection *connection, enum http_status status, int socks_code,
		     const char *format, ...) printf_like(4, 5);
void connection_run_short(struct connection *connection);
/* The same for a denial, which is reported first. */
void connection_refuse(struct connection *connection, const struct endpoint *target,
		       const char *rule);
/* Sends `withheld` as the last word. */
void connection_dismiss(struct connection *connection);

#endif
