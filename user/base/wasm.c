// SPDX-License-Identifier: MIT
#include "base/wasm.h"

#include <errno.h>
#include <unistd.h>

#define PRIVATE_LIBRARIES "../../lib/sbx/wasmedge"

/* The paths are relative, since a sandbox's mounts may hide the installation. */
int wasm_exec(int folder_fd, const char *mode)
{
	const char *const words[] = { PRIVATE_LIBRARIES "/ld.so",
				      "--library-path",
				      PRIVATE_LIBRARIES,
				      "./" WASM_PROGRAM,
				      mode,
				      NULL };
	const char *const *plain = words + 3, *const *argv = words;

	if (fchdir(folder_fd) < 0 || access(*plain, F_OK) < 0)
		return errno;
	if (access(*argv, F_OK) < 0)
		argv = plain;
	execve(*argv, (char *const *)argv, (char *const[]){ NULL });
	return errno;
}
