/* SPDX-License-Identifier: MIT */
#ifndef SBX_LIB_CLIENT_H
#define SBX_LIB_CLIENT_H

#include <sys/types.h>

#include "enforcer/host.h"
#include "lib/link.h"

struct sbx_client {
	struct link agent; /* first, so that it leads back to the client */
	char *socket;	   /* of a shared agent, as an absolute path */
	struct message hello;
	struct host host;
	bool reports;  /* whether results can have denials */
	pid_t private; /* the private agent, or 0 */
	mode_t umask;  /* the process's, when it connected */
};

#endif
