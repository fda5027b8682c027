/* SPDX-License-Identifier: MIT */
/* The floor's places by name, for the parts of it that user space sets up or explains. */
#ifndef SBX_RULES_FLOOR_H
#define SBX_RULES_FLOOR_H

#include <stdbool.h>

#include <sbx_bpf.h>
#include <sbx_floor.h>

#define FLOOR_PLUS_ONE(...) +1 /* NOLINT(bugprone-macro-parentheses) */
#define FLOOR_DEVICE_COUNT (0 SBX_ORDINARY_DEVICES(FLOOR_PLUS_ONE))

#define FLOOR_RULE_BLOCK_DEVICE "floor: block devices"
#define FLOOR_RULE_DEVICE "floor: a device needs a rule that names it"
#define FLOOR_RULE_KERNEL_FS "floor: the kernel's settings"

extern const char *const floor_devices[FLOOR_DEVICE_COUNT];
extern const char *const floor_folders[SBX_FS_COUNT];

/* Whether a file system of this type, as mountinfo names it, may never be written. */
bool floor_is_kernel_fs(const char *type);
/* The private folder that PATH is or lies in, or -1. */
int floor_folder_of(const char *path);
/* Whether PATH lies strictly below a private temporary folder, so that only a mount can show it. */
bool floor_hides(const char *path);

#endif
