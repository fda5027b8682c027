/* SPDX-License-Identifier: MIT */
/* Counts the allowed connections to each destination, and their bytes, for the log. */
#ifndef SBX_PROXY_RELAY_TRAFFIC_H
#define SBX_PROXY_RELAY_TRAFFIC_H

#include "protocol/channel.h"

struct connection;
struct proxy;

struct traffic_log {
	struct traffic *destinations;
	size_t count;
	struct event *timer;
	bool has_news; /* a destination that the log lacks, so the timer is short */
};

/* For a connection that has reached its server. */
void traffic_begin(struct connection *connection);
/* Tells the worker what has been counted since the last time, and then answers REQUEST. */
void traffic_flush(struct proxy *proxy, const struct message *request);

#endif
