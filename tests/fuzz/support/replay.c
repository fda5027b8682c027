// SPDX-License-Identifier: MIT
/* Runs a fuzz target once on each file of tests/fuzz/corpus/TARGET, and prints TAP. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/file.h"
#include "fence.h"
#include "target.h"

#define INPUT_MAX (1U << 20)

int main(int argc, char **argv)
{
	auto_closedir DIR *corpus = NULL;
	const struct dirent *entry;
	char path[PATH_MAX];
	int count = 0;

	LLVMFuzzerInitialize(&argc, &argv);
	snprintf(path, sizeof(path), "tests/fuzz/corpus/%s", program_invocation_short_name);
	corpus = file_list(AT_FDCWD, path);
	require(corpus);
	while ((entry = file_list_next(corpus))) {
		auto_buffer struct buffer input = { 0 };
		auto_free uint8_t *exact = NULL;

		require(!file_read(dirfd(corpus), entry->d_name, INPUT_MAX, &input));
		/* With no room to spare, a read past the end is caught. */
		exact = malloc(input.size ?: 1);
		require(exact);
		memcpy(exact, input.data ?: "", input.size);
		LLVMFuzzerTestOneInput(exact, input.size);
		printf("ok %d - %s\n", ++count, entry->d_name);
		fflush(stdout);
	}
	printf("1..%d\n", count);
	return 0;
}
