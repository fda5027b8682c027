/* SPDX-License-Identifier: MIT */
/* What workers and sidecars report. They run as their user, so none of it is trusted. */
#ifndef SBX_AGENT_EVENTS_H
#define SBX_AGENT_EVENTS_H

#include "protocol/message.h"

void events_receive(void *lease, struct message *message);

#endif
