/* SPDX-License-Identifier: MIT */
/*
 * The guest has no network device. Its loopback is set up like a sandbox's, with the agent in the
 * proxy's place, and the host makes each connection again inside the sandbox.
 */
#ifndef SBX_POOL_VM_GUEST_GATEWAY_H
#define SBX_POOL_VM_GUEST_GATEWAY_H

#include "pool/vm/guest/agent.h"

void gateway_open(void);
/* In a clone: takes on the rules in agent.spec. */
void gateway_renew(void);
void gateway_watch(struct watches *watches);
/* These serve VM_ANSWER and VM_ACCEPT. */
void gateway_answer(uint64_t id, const void *answer, size_t size);
void gateway_accept(uint64_t id, uint16_t port);

#endif
