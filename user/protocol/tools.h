/* SPDX-License-Identifier: MIT */
/* What the worker, libsbx and a caller in the sandbox agree on. docs/tools.md has the messages. */
#ifndef SBX_PROTOCOL_TOOLS_H
#define SBX_PROTOCOL_TOOLS_H

/* A command's set of files lies in this private folder, under names that begin with the prefix. */
#define EXEC_FILES_FOLDER "/dev/shm"
#define EXEC_FILES_PREFIX "sbx-"
#define EXEC_FILES_NAME_SIZE 64
#define EXEC_FILES_MAX 2

#define TOOLS_VARIABLE "SBX_TOOLS" /* the path of the command's socket */
#define TOOLS_CALLERS_MAX 16	   /* of one command at once; more wait */

#endif
