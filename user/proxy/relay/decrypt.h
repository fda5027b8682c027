/* SPDX-License-Identifier: MIT */
/* The proxy's side of sbx-tls, which then stands in for a connection's server. */
#ifndef SBX_PROXY_RELAY_DECRYPT_H
#define SBX_PROXY_RELAY_DECRYPT_H

#include "protocol/channel.h"

struct connection;
struct proxy;

struct decrypter {
	struct channel *channel;    /* or NULL */
	struct json_object *active; /* the worker's list of the secrets that have a value */
	struct json_object *grants; /* the rules' list of {env, host, [route]} */
	bool requested;
	bool has_ended;
};

/* Takes the worker's "tls" message, and goes on with the connections that have waited for it. */
void decrypt_attach(struct proxy *proxy, struct message *message);
/* Returns whether the connections that have a secret must end, since its rules have changed. */
bool decrypt_follow_rules(struct proxy *proxy, struct json_object *network);
/* Whether the connection's target has a secret, or its client has left TLS to the proxy. */
bool decrypt_is_needed(const struct connection *connection);
/* Hands the server's socket over, and calls THEN, which may be at once. */
void decrypt_start(struct connection *connection, void (*then)(struct connection *));

#endif
