/* SPDX-License-Identifier: MIT */
/* A stdio MCP server as one of a program's servers. It starts at its first call. */
#ifndef SBX_LIB_TOOLS_MCP_H
#define SBX_LIB_TOOLS_MCP_H

#include "lib/tools/tools.h"

/* SETTINGS are those of child.h, or NULL for a server of another transport. */
int tools_add_mcp(struct sbx_tools *tools, const char *name, struct json_object *settings,
		  struct sbx_error *err);

#endif
