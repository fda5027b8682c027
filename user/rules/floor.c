// SPDX-License-Identifier: MIT
#include "rules/floor.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/path.h"

#define NAME_ONLY(name, ...) name,

const char *const floor_devices[] = { SBX_ORDINARY_DEVICES(NAME_ONLY) };

const char *const floor_folders[SBX_FS_COUNT] = {
	[SBX_FS_TMP] = "/tmp",		 [SBX_FS_VAR_TMP] = "/var/tmp", [SBX_FS_SHM] = "/dev/shm",
	[SBX_FS_MQUEUE] = "/dev/mqueue", [SBX_FS_PTS] = "/dev/pts",	[SBX_FS_PROC] = "/proc",
};

bool floor_is_kernel_fs(const char *type)
{
	static const char *const types[] = { "proc", SBX_KERNEL_FILE_SYSTEMS(NAME_ONLY) };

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
