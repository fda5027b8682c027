/* SPDX-License-Identifier: MIT */
/* Finding the other parts of this installation. */
#ifndef SBX_BASE_INSTALL_H
#define SBX_BASE_INSTALL_H

#define INSTALL_AGENT "bin/sbxd"
#define INSTALL_CLIENT "bin/sbxctl"
#define INSTALL_WORKER "libexec/sbx/sbx-worker"
#define INSTALL_PRESETS "share/sbx/presets"

/*
 * Returns the absolute path of PART, which the caller frees, or NULL. Looks in the prefix of the
 * program or shared library that holds this code, then in the prefix that it was built for.
 */
char *install_find(const char *part);

#endif
