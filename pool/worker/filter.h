/* SPDX-License-Identifier: MIT */
/*
 * The seccomp filter. The worker installs it once and commands inherit it, since compiling one for
 * each would cost more than the rest of a start. The few calls that the worker needs and commands
 * must not make pass only with a random key in their unused arguments.
 */
#ifndef SBX_POOL_WORKER_FILTER_H
#define SBX_POOL_WORKER_FILTER_H

#include <stdint.h>

#include "base/error.h"

/* Variants, for what Landlock leaves open and the BPF programs would rather report. */
#define FILTER_SOCKETS (1U << 0)
#define FILTER_NO_INET (1U << 1)
#define FILTER_NO_MEMFD (1U << 2)
/* Leaves a new user namespace to the supervisor, which refuses it too, and reports that. */
#define FILTER_SUPERVISED (1U << 3)
#define FILTER_VARIANTS 16

/* The key's four 32-bit words are built in as this number plus 0 to 3. */
#define FILTER_KEY_PLACEHOLDER 0x5b8c0de0U

int filter_install(unsigned int variant, uint64_t key[2], struct sbx_error *err);

#endif
