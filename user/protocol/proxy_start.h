/* SPDX-License-Identifier: MIT */
/*
 * How the agent starts sbx-proxy, sbx-fetch and sbx-tls: with no arguments, as the sandbox's owner
 * without capabilities, in the host's namespaces and the sandbox's cgroup. docs/protocol.md has
 * their messages.
 */
#ifndef SBX_PROTOCOL_PROXY_START_H
#define SBX_PROTOCOL_PROXY_START_H

enum {
	PROXY_FD_CONTROL = 3, /* sbx-fetch's leads to the agent, the others' to the worker */
	PROXY_FD_CLIENT,      /* sbx-fetch only */
	PROXY_FD_END,
};

/* The whole environment. Each is a key of the agent's `proxy` settings, and may be absent. */
#define PROXY_ENV_UPSTREAM "SBX_UPSTREAM" /* http://[USER:PASSWORD@]HOST:PORT */
#define PROXY_ENV_RESOLVER "SBX_RESOLVER" /* ADDRESS[:PORT], in place of /etc/resolv.conf's */
#define PROXY_ENV_CA_FILE "SBX_CA_FILE"	  /* in place of the system's */

/* Of a file of certificates. */
#define TLS_BUNDLE_MAX (8U << 20)

#endif
