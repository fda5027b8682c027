/* SPDX-License-Identifier: MIT */
/* The servers that a program offers. */
#ifndef SBX_LIB_TOOLS_TOOLS_H
#define SBX_LIB_TOOLS_TOOLS_H

#include <pthread.h>

#include "protocol/message.h"

#define TOOLS_DEPTH_MAX 256 /* of JSON */

struct tool_server {
	char *name;
	sbx_tool_fn *serve;
	void *context;
	/*
	 * Both may be NULL. `stop` starts the shutdown and `release` waits for it, so servers end
	 * in parallel.
	 */
	void (*stop)(void *context);
	void (*release)(void *context);
	struct tool_server *next;
};

struct sbx_tools {
	pthread_mutex_t lock;
	pthread_cond_t broker_closed;
	struct tool_server *servers;
	struct tool_broker *brokers;
	struct buffer files; /* that no sandbox should write, each with its NUL */
};

/* Copies SERVER, with NAME for its name. Takes its context only on success. */
int tools_add(struct sbx_tools *tools, const char *name, const struct tool_server *server,
	      struct sbx_error *err);
/* Adds the absolute paths to write-protect, each with its NUL. TOOLS may be NULL. */
void tools_list_files(struct sbx_tools *tools, struct buffer *files);
/* Both take a null TOOLS. */
const struct tool_server *tools_find(struct sbx_tools *tools, const char *name);
int tools_call(struct sbx_tools *tools, const struct sbx_tool_call *call,
	       struct json_object **result, struct sbx_error *err);

/* Parses one JSON value of any type. TEXT has a NUL after its SIZE bytes. */
int tools_parse(const char *text, size_t size, struct json_object **out, struct sbx_error *err);
/* Starts a thread that takes no signals, and detaches it if THREAD is NULL. */
int tools_start_thread(pthread_t *thread, void *(*body)(void *), void *context);

#endif
