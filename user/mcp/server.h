/* SPDX-License-Identifier: MIT */
#ifndef SBX_MCP_SERVER_H
#define SBX_MCP_SERVER_H

#include "mcp/session.h"

/*
 * Serves MCP on stdin and stdout, until stdin has ended and all is answered, stdout is closed or
 * STOP_FD is readable.
 */
int mcp_serve(struct session *session, int stop_fd, struct sbx_error *err);

#endif
