/* SPDX-License-Identifier: MIT */
/* A snippet is sent as a file, so that it can be large and does not use up stdin. */
#ifndef SBX_LIB_CODE_H
#define SBX_LIB_CODE_H

#include "lib/sandbox.h"
#include "protocol/tools.h"

#define EXEC_FILES_PATH_SIZE (sizeof(EXEC_FILES_FOLDER) + EXEC_FILES_NAME_SIZE)

/* The files sent to the sandbox for one command. Zeroed, it holds none. */
struct sent_files {
	char paths[EXEC_FILES_MAX + 1][EXEC_FILES_PATH_SIZE];
	char variable[sizeof(TOOLS_VARIABLE) + EXEC_FILES_PATH_SIZE];
	/* In place of the options', unless NULL. */
	const char **argv;
	const char **env;
	bool sent;
};

/* Has the worker lay out what OPTS needs, if anything, for the next command on LINE. */
int exec_files_send(struct sent_files *files, struct sbx_sandbox *sandbox, struct connection *conn,
		    const struct sbx_exec_opts *opts, struct sbx_error *err);
void exec_files_done(struct sent_files *files);
/* The snippet that runs the cells of a language, which is static, or NULL. */
const char *code_for_cells(const char *name, struct sbx_error *err);

#endif
