/* SPDX-License-Identifier: MIT */
/* Calls on sockets. The call's path is "1.2.3.4:5", "[::1]:5", "@abstract" or a file's. */
#ifndef SELFTESTS_SOCKET_CALLS_H
#define SELFTESTS_SOCKET_CALLS_H

#include <netinet/in.h>

#include "call.h"

/* The number is the socket's type, with any of these. */
#define VIA_IPV6 0x100	/* an IPv6 socket, whatever the address */
#define AS_UNSPEC 0x200 /* the address claims to be AF_UNSPEC */
#define UNBOUND 0x400	/* call_listen() leaves the choice of a port to the kernel */
#define AS_REPEAT 0x800 /* call_send_routed() follows a plain message in one sendmmsg() */

/* On a stream socket, call_send_to() is TCP Fast Open. */
call_fn call_connect, call_send_to, call_send_many, call_bind, call_listen;
/* Sends with a source route whose first hop is the address `other`. */
call_fn call_send_routed;
/* Goes to the path from the address `other`, and fails unless it arrives at this server. */
#define LOOPBACK_SERVER "127.0.0.1:5000"
call_fn call_reach_loopback;
/* Binds, listens if the type can, and returns the socket. */
call_fn call_open_server;

#define SOCKET_KIND(family, type, protocol) ((family) << 24 | (type) << 16 | (protocol))
#define SOCKET_KIND_RULE "floor: only TCP, UDP and unix sockets"
call_fn call_socket;

#endif
