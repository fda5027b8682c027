/* SPDX-License-Identifier: MIT */
/* Sockets for the guest, in the sandbox's own network. Each returns one, or -errno. None blocks. */
#ifndef SBX_POOL_VM_HOST_DIAL_H
#define SBX_POOL_VM_HOST_DIAL_H

#include "pool/vm/protocol.h"

int dial_connect(const struct vm_dial *dial);
/* Sends the query. The socket gets the answer. */
int dial_query(const struct vm_dial *dial, const void *query, size_t size);
/* PATH may be NULL. */
int dial_tools(const char *path);
/* On the loopback, to which the proxy brings the connections to a `listen` port. */
int dial_listen(uint16_t port);

#endif
