/* SPDX-License-Identifier: MIT */
/* Sandboxes that are processes in namespaces of their own. */
#ifndef SBX_POOL_PROCESS_BACKEND_H
#define SBX_POOL_PROCESS_BACKEND_H

#include "pool/backend.h"

extern const struct backend backend_process;

#endif
