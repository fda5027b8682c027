/* SPDX-License-Identifier: MIT */
/* A snippet travels as a file, so it has any size and leaves stdin to itself. */
#ifndef SBX_LIB_CODE_H
#define SBX_LIB_CODE_H

#include "lib/sandbox.h"
#include "protocol/tools.h"

#define KIT_PATH_SIZE (sizeof(KIT_FOLDER) + KIT_NAME_SIZE)

/* What a command has in the sandbox beside its arguments. A zeroed one is nothing. */
struct kit {
	char paths[KIT_FILES_MAX + 1][KIT_PATH_SIZE];
	char variable[sizeof(TOOLS_VARIABLE) + KIT_PATH_SIZE];
	/* In place of the options', unless NULL. */
	const char **argv;
	const char **env;
	bool sent;
};

/* Has the worker lay out what OPTS needs, if anything, for the next command on LINE. */
int kit_send(struct kit *kit, struct sbx_sandbox *sandbox, struct line *line,
	     const struct sbx_exec_opts *opts, struct sbx_error *err);
void kit_done(struct kit *kit);
/* For a caller that would otherwise read a snippet first. */
int code_check_language(const char *language, struct sbx_error *err);

#endif
