/* SPDX-License-Identifier: MIT */
/* Decides which of a sandbox's questions reach the user, and takes the answers back. */
#ifndef SBX_LIB_ASK_BROKER_H
#define SBX_LIB_ASK_BROKER_H

#include "lib/sandbox.h"

/* Starts a thread for the sandbox, if its policy asks. */
int ask_broker_start(struct sbx_sandbox *sandbox, struct sbx_policy *policy, struct sbx_error *err);
/* What is still open gets a no. Waits for the caller's functions. Takes NULL. */
void ask_broker_free(struct ask_broker *broker);

#endif
