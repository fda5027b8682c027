// SPDX-License-Identifier: MIT
/* Built both natively and as a WebAssembly module. Its arguments are pairs of a verb and a word. */
#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int echo(const char *word)
{
	return printf("[%s]\n", word) < 0;
}

static int show_variable(const char *name)
{
	return echo(getenv(name) ?: "unset");
}

static int copy_lines(FILE *from)
{
	char line[256];

	while (fgets(line, sizeof(line), from))
		if (fputs(line, stdout) < 0 || fflush(stdout))
			return 1;
	return ferror(from);
}

static int cat(const char *path)
{
	FILE *file = strcmp(path, "-") != 0 ? fopen(path, "r") : stdin;

	return !file || copy_lines(file) || fclose(file);
}

static int append(const char *path)
{
	FILE *file = fopen(path, "a");

	return !file || fputs("written\n", file) < 0 || fclose(file);
}

static int make_folder(const char *path)
{
	return mkdir(path, 0777);
}

static int count_entries(const char *path)
{
	DIR *dir = opendir(path);
	int count = 0;

	while (dir && readdir(dir))
		count++;
	return !dir || printf("%d\n", count) < 0 || closedir(dir);
}

static int take_mebibytes(const char *count)
{
	static char *volatile block;

	for (long i = strtol(count, NULL, 10); i > 0; i--) {
		block = malloc(1 << 20);
		if (!block)
			return 1;
		memset(block, 1, 1 << 20);
	}
	return 0;
}

/* Shuffles and sums a table: arithmetic, branches and memory. */
static int compute(const char *rounds)
{
	static uint32_t table[4096];
	uint64_t state = 88172645463325252ULL, sum = 0;

	for (uint64_t i = strtoull(rounds, NULL, 10); i > 0; i--) {
		state ^= state << 13;
		state ^= state >> 7;
		state ^= state << 17;
		table[state % 4096] += (uint32_t)(state >> 32);
		sum += table[i % 4096] % 1000003;
	}
	return printf("%" PRIu64 "\n", sum) < 0;
}

static uint64_t fibonacci(long n)
{
	return n < 2 ? (uint64_t)n : fibonacci(n - 1) + fibonacci(n - 2);
}

static int call_often(const char *depth)
{
	return printf("%" PRIu64 "\n", fibonacci(strtol(depth, NULL, 10))) < 0;
}

static int leave(const char *status)
{
	fputs("leaving\n", stderr);
	exit((int)strtol(status, NULL, 10));
}

static int crash(const char *unused)
{
	abort();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		int (*run)(const char *word);
	} verbs[] = {
		{ "echo", echo },	 { "env", show_variable },   { "cat", cat },
		{ "append", append },	 { "mkdir", make_folder },   { "remove", remove },
		{ "ls", count_entries }, { "take", take_mebibytes }, { "compute", compute },
		{ "calls", call_often }, { "exit", leave },	     { "crash", crash },
	};

	for (int i = 1; i + 1 < argc; i += 2) {
		for (size_t j = 0; j < sizeof(verbs) / sizeof(*verbs); j++) {
			if (strcmp(argv[i], verbs[j].name) != 0 || !verbs[j].run(argv[i + 1]))
				continue;
			fprintf(stderr, "%s %s: %s\n", argv[i], argv[i + 1], strerror(errno));
			return 1;
		}
	}
	return 0;
}
