/* SPDX-License-Identifier: MIT */
/* The tools that a model can call. One table gives both their schemas and the checks. */
#ifndef SBX_MCP_TOOL_H
#define SBX_MCP_TOOL_H

#include "base/field.h"
#include "mcp/session.h"
#include "mcp/shown.h"

#define TOOL_PARAMETERS_MAX 7

enum parameter_type {
	PARAMETER_TEXT,
	PARAMETER_BYTES, /* a string that may hold a NUL */
	PARAMETER_COUNT,
	PARAMETER_FLAG,
	PARAMETER_TEXTS, /* an object of strings */
};

struct parameter {
	const char *name;
	enum parameter_type type;
	bool required;
	const char *description;
};

/* One call, on a thread of its own. */
struct call {
	struct session *session;
	struct json_object *arguments;
	int cancel_fd; /* readable once the result is not wanted */
	struct box *box;
	struct sbx_sandbox *sandbox;
	struct sbx_error err;

	struct buffer text;	    /* any bytes; a result gets what show_text() keeps of them */
	struct json_object *data;   /* may be set */
	struct json_object *images; /* from call_add_image() */
	bool failed;		    /* it ran, and the text says what went wrong */
};

#define TOOL_READS (1U << 0) /* and changes nothing */
#define TOOL_ALONE (1U << 1) /* takes no `sandbox` */

struct tool {
	const char *name;
	const char *description;
	int (*run)(struct call *call);
	unsigned int flags;
	struct parameter parameters[TOOL_PARAMETERS_MAX + 1];
};

/* Each ends in an empty entry. */
extern const struct tool sandbox_tools[], command_tools[], file_tools[];

const struct tool *tool_find(const char *name);
/* As tools/list has them. */
struct json_object *tools_describe(void);
/* Returns the result of tools/call, also for a failure. */
struct json_object *tool_call(const struct tool *tool, struct session *session,
			      struct json_object *arguments, int cancel_fd);

/* Takes BLOCK, which may be NULL. */
int call_add_image(struct call *call, struct json_object *block);
bool call_is_cancelled(const struct call *call);
/* An argument that is a PARAMETER_COUNT, or 0 without it. */
uint64_t call_count(const struct call *call, const char *key);

#endif
