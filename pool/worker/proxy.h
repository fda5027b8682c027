/* SPDX-License-Identifier: MIT */
/*
 * The worker's side of sbx-proxy. The worker keeps the sockets and the rules, so a proxy that has
 * ended can be replaced, and one that runs needs no agent.
 */
#ifndef SBX_POOL_WORKER_PROXY_H
#define SBX_POOL_WORKER_PROXY_H

#include "protocol/channel.h"
#include "protocol/worker_start.h"

struct worker;

struct proxy {
	struct channel *channel; /* NULL while there is none */
	struct event *retry;
	int rules_fd;
	int listeners[WORKER_LISTENERS_MAX];
	size_t listener_count;
	char *gap;		   /* a rule for which some ports have no listener, or NULL */
	struct json_object *ports; /* the host's port for each `0:PORT` of net.listen, or NULL */
	uint64_t started_us;
	uint64_t pause_ms; /* before asking for the next proxy */
	uint64_t flushes_asked, flushes_done;
	bool served; /* some proxy has been ready */
};

/* Before the baseline is taken, which counts the sockets. */
int proxy_take_listeners(struct proxy *proxy, struct sbx_error *err);
/* Asks the agent for the first proxy. events_send_ready() follows, or an error to the agent. */
int proxy_init(struct worker *worker, struct sbx_error *err);
/* Serve the agent's "proxy" and "rules" messages. */
int proxy_serve_new(void *worker, struct message *request, struct sbx_error *err);
int proxy_serve_rules(void *worker, struct message *request, struct sbx_error *err);

/* Adds what a command's result, or the reply to "ports", says of the network. */
void proxy_describe(const struct proxy *proxy, struct json_object *reply);
/* Has the proxy report its traffic. Returns a number for proxy_has_flushed(), which is never 0. */
uint64_t proxy_flush(struct worker *worker);
bool proxy_has_flushed(const struct proxy *proxy, uint64_t number);

/* Reads the proxy's remaining messages, and lets it exit. */
void proxy_dismiss(struct proxy *proxy);

#endif
