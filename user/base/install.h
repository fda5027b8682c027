/* SPDX-License-Identifier: MIT */
/* Finding the other parts of this installation. */
#ifndef SBX_BASE_INSTALL_H
#define SBX_BASE_INSTALL_H

#define INSTALL_AGENT "bin/sbxd"
#define INSTALL_CLIENT "bin/sbxctl"
#define INSTALL_PROGRAMS "libexec/sbx"
#define INSTALL_WORKER "libexec/sbx/sbx-worker"
#define INSTALL_PROBE "libexec/sbx/sbx-probe"
#define INSTALL_VM "libexec/sbx/sbx-vm"
#define INSTALL_GUEST "libexec/sbx/sbx-guest"
#define INSTALL_KERNEL "libexec/sbx/sbx-kernel"
#define INSTALL_PRESETS "share/sbx/presets"
/* Beside the worker, and only once installed. The first is the one that the profile covers. */
#define INSTALL_PROFILED_AGENT "sbxd"
#define INSTALL_PROFILE_LOADER "sbx-apparmor"

/*
 * Returns the absolute path of PART, which the caller frees, or NULL. Looks in the prefix of the
 * program or shared library that holds this code, then in the prefix that it was built for.
 */
char *install_find(const char *part);
/* The same for a file that must be of the worker's own installation. */
char *install_find_beside_worker(const char *name);

#endif
