/* SPDX-License-Identifier: MIT */
/* Readiness messages for systemd. */
#ifndef SBX_AGENT_NOTIFY_H
#define SBX_AGENT_NOTIFY_H

/* Tells a service manager, if there is one, of a STATE such as "READY=1". See sd_notify(3). */
void notify(const char *state);

#endif
