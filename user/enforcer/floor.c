// SPDX-License-Identifier: MIT
#include "enforcer/floor.h"

#include <string.h>

#include "base/cleanup.h"
#include "policy/path.h"

const char *const floor_devices[FLOOR_DEVICE_COUNT] = {
	"/dev/null",	"/dev/zero", "/dev/full", "/dev/random",
	"/dev/urandom", "/dev/tty",  "/dev/ptmx",
};

const char *const floor_folders[SBX_FS_COUNT] = {
	[SBX_FS_TMP] = "/tmp",		 [SBX_FS_VAR_TMP] = "/var/tmp", [SBX_FS_SHM] = "/dev/shm",
	[SBX_FS_MQUEUE] = "/dev/mqueue", [SBX_FS_PTS] = "/dev/pts",	[SBX_FS_PROC] = "/proc",
};

bool floor_is_kernel_fs(const char *type)
{
	static const char *const types[] = {
		"proc",	   "cgroup",	"cgroup2",  "bpf",	"sysfs",  "securityfs",
		"debugfs", "tracefs",	"configfs", "efivarfs", "pstore", "binfmt_misc",
		"fusectl", "selinuxfs", "smackfs",  "resctrl",	"nfsd",
	};

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (!strcmp(type, types[i]))
			return true;
	return false;
}

int floor_folder_of(const char *path)
{
	for (int fs = 0; fs < SBX_FS_COUNT; fs++)
		if (path_is_within(path, floor_folders[fs]))
			return fs;
	return -1;
}

bool floor_hides(const char *path)
{
	int fs = floor_folder_of(path);

	return fs >= 0 && fs <= SBX_FS_SHM && strcmp(path, floor_folders[fs]) != 0;
}
