// SPDX-License-Identifier: MIT
/*
 * Each file holds a table and its seal, a hash of the table with all that it was made from. A file
 * that is torn, or was made for another policy, by another build or in another store, is ignored.
 */
#include "plan/tables.h"

#include <fcntl.h>
#include <link.h>
#include <nettle/sha2.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "policy/implied/storage.h"

#define SLOTS 64
#define FILE_SIZE_MAX (2U << 20)
#define ROUND_UP(size, unit) (((size) + (unit)-1) & ~((size_t)(unit)-1))

struct slot {
	int store_fd;
	char path[32];
	struct sha256_ctx origin;
};

static bool holds_this_code(const struct dl_phdr_info *object)
{
	const uintptr_t here = (uintptr_t)tables_get - object->dlpi_addr;

	for (int i = 0; i < object->dlpi_phnum; i++)
		if (object->dlpi_phdr[i].p_type == PT_LOAD &&
		    here - object->dlpi_phdr[i].p_vaddr < object->dlpi_phdr[i].p_memsz)
			return true;
	return false;
}

static bool hash_note(const char *notes, const ElfW(Phdr) * segment, struct sha256_ctx *hash)
{
	const size_t unit = segment->p_align == 8 ? 8 : 4;

	for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment->p_memsz;) {
		const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(notes + at);

		at = ROUND_UP(at + sizeof(*note) + note->n_namesz, unit);
		if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof("GNU")) {
			sha256_update(hash, note->n_descsz, (const uint8_t *)notes + at);
			return true;
		}
		at = ROUND_UP(at + note->n_descsz, unit);
	}
	return false;
}

/* The linker's ID stands for the code that runs, even if its file has been replaced since. */
static int hash_build(struct dl_phdr_info *object, size_t size, void *hash)
{
	for (int i = 0; holds_this_code(object) && i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];

		/* NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives a number. */
		const char *notes = (const char *)(object->dlpi_addr + segment->p_vaddr);

		if (segment->p_type == PT_NOTE && hash_note(notes, segment, hash))
			return 1;
	}
	return 0;
}

/*
 * A store in the workspace could have come with the project. The seal holds no secret, so the
 * owner is checked on the folder that was opened.
 */
static bool find_slot(const struct policy *policy, struct slot *slot)
{
	uint8_t digest[POLICY_DIGEST_SIZE];
	auto_free char *store = NULL;
	struct statx st = { 0 };

	if (storage_find(&store, NULL) || path_is_within(store, policy->workspace))
		return false;
	slot->store_fd = open(store, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (statx(slot->store_fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME | STATX_UID, &st) <
		    0 ||
	    st.stx_uid != geteuid())
		return false;
	policy_digest(policy, digest);
	snprintf(slot->path, sizeof(slot->path), STORAGE_TABLES "/%d", digest[0] % SLOTS);
	sha256_init(&slot->origin);
	sha256_update(&slot->origin, sizeof(digest), digest);
	sha256_update(&slot->origin, sizeof(st.stx_ino), (const uint8_t *)&st.stx_ino);
	sha256_update(&slot->origin, sizeof(st.stx_btime), (const uint8_t *)&st.stx_btime);
	return dl_iterate_phdr(hash_build, &slot->origin);
}

static void make_seal(const struct slot *slot, const char *table, size_t size,
		      uint8_t seal[SHA256_DIGEST_SIZE])
{
	struct sha256_ctx hash = slot->origin;

	sha256_update(&hash, size, (const uint8_t *)table);
	sha256_digest(&hash, SHA256_DIGEST_SIZE, seal);
}

static bool load(const struct slot *slot, struct buffer *table)
{
	auto_close int fd =
		openat(slot->store_fd, slot->path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
	uint8_t seal[SHA256_DIGEST_SIZE];
	size_t size;

	if (fd < 0 || file_read_fd(fd, FILE_SIZE_MAX, table) || table->size <= sizeof(seal))
		return false;
	size = table->size - sizeof(seal);
	make_seal(slot, table->data, size, seal);
	if (memcmp(seal, table->data + size, sizeof(seal)) != 0)
		return false;
	buffer_resize(table, size);
	return true;
}

/* After a failure the next run compiles again. Replacing a file would make ext4 flush it. */
static void save(const struct slot *slot, const struct buffer *table)
{
	uint8_t seal[SHA256_DIGEST_SIZE];
	auto_close int fd = -1;

	if (table->size + sizeof(seal) > FILE_SIZE_MAX)
		return;
	mkdirat(slot->store_fd, STORAGE_TABLES, 0700);
	unlinkat(slot->store_fd, slot->path, 0);
	fd = openat(slot->store_fd, slot->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	make_seal(slot, table->data, table->size, seal);
	if (fd >= 0 && !file_write_fd(fd, table->data, table->size))
		file_write_fd(fd, seal, sizeof(seal));
}

int tables_get(const struct policy *policy, struct buffer *table, struct sbx_error *err)
{
	struct slot slot = { -1 };
	bool has_slot = find_slot(policy, &slot);
	auto_close int store_fd = slot.store_fd;
	int ret;

	if (has_slot && load(&slot, table))
		return 0;
	buffer_done(table);
	ret = policy_compile(policy, table, err);
	if (!ret && has_slot)
		save(&slot, table);
	return ret;
}
