/* SPDX-License-Identifier: MIT */
/* libsbx as JSON-RPC. docs/serve.md has the methods. */
#ifndef SBX_SERVE_SERVER_H
#define SBX_SERVE_SERVER_H

#include <sbx.h>

/* Serves one client until it goes or STOP_FD is readable, and then ends its sandboxes. */
int serve_run(const struct sbx_connect_opts *agent, int input_fd, int output_fd, int stop_fd,
	      struct sbx_error *err);

#endif
