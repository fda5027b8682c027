/* SPDX-License-Identifier: MIT */
/* The seccomp filter that sends calls to the supervisor. The worker's own refuses other ABIs. */
#ifndef SBX_POOL_WORKER_SUPERVISOR_FILTER_H
#define SBX_POOL_WORKER_SUPERVISOR_FILTER_H

#include <stdint.h>

/* Installs it on the calling thread, for a spec's FLAGS. Returns the listener or -errno. */
int supervisor_filter_install(uint32_t flags);

#endif
