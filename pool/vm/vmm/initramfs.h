/* SPDX-License-Identifier: MIT */
#ifndef SBX_POOL_VM_VMM_INITRAMFS_H
#define SBX_POOL_VM_VMM_INITRAMFS_H

#include "base/error.h"

/* Returns a memfd with the program AGENT as /init, and the modules in the KERNEL's folder. */
int initramfs_make(const char *agent, const char *kernel, struct sbx_error *err);

#endif
