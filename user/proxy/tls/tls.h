/* SPDX-License-Identifier: MIT */
/* The state of sbx-tls, which lasts as long as the process. */
#ifndef SBX_PROXY_TLS_TLS_H
#define SBX_PROXY_TLS_TLS_H

#include "protocol/channel.h"
#include "proxy/mask.h"
#include "proxy/tls/authority.h"

struct tls {
	struct event_base *loop;
	struct channel *owner; /* leads to the client, which hands it on to the worker */
	struct channel *proxy; /* or NULL */
	/* The client's list of {env, placeholder, value, hosts}, or NULL. */
	struct json_object *secrets;
	struct authority authority;
	struct buffer bundle; /* the trusted authorities, until they are loaded */
	SSL_CTX *to_client, *to_server;
	struct session *sessions;
	uint64_t last_id;
	struct masks masks;
};

#endif
