/* SPDX-License-Identifier: MIT */
/* The caller's descriptors that a command's arguments name, as a shell's <(...) does. */
#ifndef SBX_CLI_DESCRIPTORS_H
#define SBX_CLI_DESCRIPTORS_H

#include "base/error.h"

/* Sets the `fds` of OPTS, for which it uses FDS, from its `argv`. */
int descriptors_find(struct sbx_exec_opts *opts, int fds[SBX_FDS_MAX], struct sbx_error *err);

#endif
