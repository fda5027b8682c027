// SPDX-License-Identifier: MIT
/*
 * sbx-unpack reads a layer on stdin, and writes its entries to stdout as image/entry.h describes.
 * It is the only code that parses a layer, and can make no call but to read, write and get memory.
 */
#include <archive.h>
#include <archive_entry.h>
#include <limits.h>
#include <seccomp.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/cleanup.h"
#include "image/entry.h"
#include "image/limits.h"

#define BLOCK_SIZE (256 << 10)

static void put(const void *data, size_t size)
{
	if (size && fwrite(data, size, 1, stdout) != 1)
		_exit(1);
}

static void put_entry(struct entry_header header, const char *path, const char *link)
{
	header.path_size = strlen(path);
	header.link_size = strlen(link);
	put(&header, sizeof(header));
	put(path, header.path_size);
	put(link, header.link_size);
}

static _Noreturn void finish(enum entry_kind kind, const char *message)
{
	put_entry((struct entry_header){ kind }, message, "");
	_exit(fflush(stdout) || kind != ENTRY_END);
}

static _Noreturn void fail(struct archive *archive)
{
	finish(ENTRY_ERROR, archive_error_string(archive) ?: "it is damaged");
}

/* The C library's code for character sets, which pax headers reach, needs futex(). */
static int confine(void)
{
	static const int calls[] = { SCMP_SYS(read),	  SCMP_SYS(write),  SCMP_SYS(brk),
				     SCMP_SYS(munmap),	  SCMP_SYS(mremap), SCMP_SYS(futex),
				     SCMP_SYS(exit_group) };
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
	int ret = filter ? prctl(PR_SET_DUMPABLE, 0) : -1;

	/* Either fails only where the limit is lower already. */
	setrlimit(RLIMIT_DATA, &(struct rlimit){ UNPACK_MEMORY_MAX, UNPACK_MEMORY_MAX });
	setrlimit(RLIMIT_CPU, &(struct rlimit){ UNPACK_CPU_S, UNPACK_CPU_S });
	for (size_t i = 0; !ret && i < ARRAY_SIZE(calls); i++)
		ret = seccomp_rule_add(filter, SCMP_ACT_ALLOW, calls[i], 0);
	if (!ret)
		ret = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 2,
				       SCMP_A2(SCMP_CMP_EQ, PROT_READ | PROT_WRITE),
				       SCMP_A3(SCMP_CMP_EQ, MAP_PRIVATE | MAP_ANONYMOUS));
	ret = ret ?: seccomp_load(filter);
	seccomp_release(filter);
	return ret;
}

static la_ssize_t read_block(struct archive *archive, void *context, const void **out)
{
	static char block[BLOCK_SIZE];
	ssize_t size = read(STDIN_FILENO, block, sizeof(block));

	if (size < 0)
		archive_set_error(archive, errno, "it cannot be read");
	*out = block;
	return size;
}

static enum entry_kind kind_of(struct archive_entry *entry)
{
	if (archive_entry_hardlink(entry))
		return ENTRY_HARD_LINK;
	switch (archive_entry_filetype(entry)) {
	case AE_IFREG:
		return ENTRY_FILE;
	case AE_IFDIR:
		return ENTRY_FOLDER;
	case AE_IFLNK:
		return ENTRY_SYMLINK;
	case AE_IFIFO:
		return ENTRY_FIFO;
	default:
		return ENTRY_OTHER;
	}
}

/* The size has been announced, so an error in between can only cut the output short. */
static void put_content(struct archive *archive, uint64_t size)
{
	static char block[BLOCK_SIZE];

	while (size) {
		size_t wanted = size < sizeof(block) ? size : sizeof(block);
		la_ssize_t got = archive_read_data(archive, block, wanted);

		if (got < 0)
			_exit(1);
		/* A sparse file may end in a hole. */
		if (got)
			wanted = got;
		else
			memset(block, 0, wanted);
		put(block, wanted);
		size -= wanted;
	}
}

static void pass_on(struct archive *archive, struct archive_entry *entry)
{
	const char *link = archive_entry_hardlink(entry) ?: archive_entry_symlink(entry) ?: "";
	const char *path = archive_entry_pathname(entry);
	struct entry_header header = { kind_of(entry), archive_entry_perm(entry),
				       .time_s = archive_entry_mtime(entry) };

	if (!path || strlen(path) >= PATH_MAX || strlen(link) >= PATH_MAX)
		finish(ENTRY_ERROR, "a path in it is too long, or cannot be decoded");
	if (header.kind == ENTRY_FILE)
		header.size = archive_entry_size(entry);
	put_entry(header, path, link);
	/* The client may refuse the size, which it should learn before the bytes are inflated. */
	if (header.size > BLOCK_SIZE && fflush(stdout))
		_exit(1);
	put_content(archive, header.size);
}

int main(void)
{
	static char output[BLOCK_SIZE];
	struct archive *archive = archive_read_new();
	struct archive_entry *entry;
	int ret;

	setvbuf(stdout, output, _IOFBF, sizeof(output));
	if (!archive || confine())
		finish(ENTRY_ERROR, "sbx-unpack cannot confine itself");
	archive_read_support_filter_gzip(archive);
	archive_read_support_filter_zstd(archive);
	archive_read_support_format_tar(archive);
	archive_read_support_format_empty(archive);
	if (archive_read_open(archive, NULL, NULL, read_block, NULL) != ARCHIVE_OK)
		fail(archive);
	/* A name that is not ASCII gives a warning, and stays as it is. */
	while ((ret = archive_read_next_header(archive, &entry)) == ARCHIVE_OK ||
	       ret == ARCHIVE_WARN)
		pass_on(archive, entry);
	if (ret != ARCHIVE_EOF)
		fail(archive);
	finish(ENTRY_END, "");
}
