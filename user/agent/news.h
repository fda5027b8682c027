/* SPDX-License-Identifier: MIT */
/* What workers and sidecars report. They run as their user, so none of it is trusted. */
#ifndef SBX_AGENT_NEWS_H
#define SBX_AGENT_NEWS_H

#include "protocol/message.h"

struct lease;

void news_receive(void *lease, struct message *message);
/* Once no process is left: logs the end of the commands that went with the worker. */
void news_conclude(struct lease *lease);

#endif
