/* SPDX-License-Identifier: MIT */
/* Finds the process that owns a local port. */
#ifndef SBX_POOL_WORKER_OWNER_H
#define SBX_POOL_WORKER_OWNER_H

#include <stdbool.h>
#include <sys/types.h>

/*
 * A process other than EXCEPT that holds the TCP or UDP socket with that local port, or 0 if none
 * is found soon.
 */
pid_t owner_of_port(bool udp, unsigned int port, pid_t except);

#endif
