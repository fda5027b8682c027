// SPDX-License-Identifier: MIT
#include "lib/ask/board.h"

#include <fcntl.h>
#include <inttypes.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/field.h"
#include "base/file.h"
#include "base/jsonc.h"
#include "base/path.h"
#include "lib/listing.h"
#include "policy/implied/storage.h"

#define FILE_MAX (4U << 20)
#define NAME_SIZE 80
#define COUNTER "last"

int board_open(struct sbx_error *err)
{
	auto_free char *store = NULL, *path = NULL;
	int ret = storage_make(&store, err), fd;

	if (ret)
		return ret;
	path = path_join(store, STORAGE_QUESTIONS);
	if (!path)
		return error_memory(err);
	mkdir(path, 0700);
	fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return fd < 0 ? error_system(err, errno, "cannot open %s", path) : fd;
}

static const char *name_of(char name[NAME_SIZE], uint64_t number, const char *ending)
{
	snprintf(name, NAME_SIZE, "%" PRIu64 "%s", number, ending);
	return name;
}

static struct json_object *read_json(int board_fd, const char *name)
{
	auto_buffer struct buffer text = { 0 };

	return file_read(board_fd, name, FILE_MAX, &text) ? NULL
							  : json_tokener_parse(text.data ?: "");
}

static int write_json(int board_fd, const char *name, struct json_object *json)
{
	const char *text = json_text(json);

	if (!text || strlen(text) > FILE_MAX)
		return text ? -EFBIG : -ENOMEM;
	return file_replace(board_fd, name, text, strlen(text), 0600);
}

/* Returns the counter, whose lock also covers the lasting answers. */
static int lock(int board_fd)
{
	auto_close int fd = openat(board_fd, COUNTER, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	return fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) ? -errno : take_fd(&fd);
}

/* No number comes again, or an answer could reach a later question than the one that was read. */
static int next_number(int board_fd, uint64_t *number)
{
	auto_close int fd = lock(board_fd);
	char text[NAME_SIZE] = "";

	if (fd < 0 || pread(fd, text, sizeof(text) - 1, 0) < 0)
		return fd < 0 ? fd : -errno;
	*number = strtoull(text, NULL, 10) + 1;
	name_of(text, *number, "\n");
	return file_write_fd(fd, text, strlen(text));
}

int board_post(int board_fd, struct json_object *question, uint64_t *number)
{
	auto_close int fd = -1;
	char name[NAME_SIZE];
	int ret = next_number(board_fd, number);

	if (ret || mkfifoat(board_fd, name_of(name, *number, ""), 0600) < 0)
		return ret ?: -errno;
	fd = openat(board_fd, name, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	field_set_number(question, "number", *number);
	ret = fd < 0 ? -errno : write_json(board_fd, name_of(name, *number, ".json"), question);
	if (ret)
		board_remove(board_fd, *number);
	return ret ?: take_fd(&fd);
}

void board_remove(int board_fd, uint64_t number)
{
	char name[NAME_SIZE];

	unlinkat(board_fd, name_of(name, number, ".json"), 0);
	unlinkat(board_fd, name_of(name, number, ""), 0);
}

/* Returns the FIFO. A question whose process has died is removed. */
static int reach_question(int board_fd, uint64_t number)
{
	char name[NAME_SIZE];
	auto_close int fd =
		openat(board_fd, name_of(name, number, ""), O_WRONLY | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0 && errno == ENXIO)
		board_remove(board_fd, number);
	/* With a reader of its own, a write cannot raise SIGPIPE. */
	return fd < 0 ? -1 : openat(board_fd, name, O_RDWR | O_NONBLOCK | O_CLOEXEC);
}

static int by_number(const void *a, const void *b)
{
	const uint64_t x = field_number(*(struct json_object *const *)a, "number");
	const uint64_t y = field_number(*(struct json_object *const *)b, "number");

	return (x > y) - (x < y);
}

int sbx_ask_list(char **json, struct sbx_error *err)
{
	auto_json struct json_object *list = json_object_new_array();
	auto_close int board_fd = board_open(err);
	auto_closedir DIR *dir = board_fd < 0 ? NULL : file_list(board_fd, ".");
	const struct dirent *entry;

	if (board_fd < 0 || !dir || !list)
		return board_fd < 0 ? board_fd : error_memory(err);
	while ((entry = file_list_next(dir))) {
		char *end;
		const uint64_t number = strtoull(entry->d_name, &end, 10);
		auto_close int fd = strcmp(end, ".json") ? -1 : reach_question(board_fd, number);
		struct json_object *question = fd < 0 ? NULL : read_json(board_fd, entry->d_name);

		if (question)
			json_object_array_add(list, question);
	}
	json_object_array_sort(list, by_number);
	return listing_give(list, json, err);
}

int sbx_ask_answer(uint64_t number, enum sbx_answer answer, struct sbx_error *err)
{
	auto_close int board_fd = board_open(err);
	auto_close int fd = board_fd < 0 ? -1 : reach_question(board_fd, number);

	if (board_fd < 0)
		return board_fd;
	if (answer < SBX_ANSWER_NO || answer > SBX_ANSWER_ALWAYS)
		return error_set(err, SBX_ERR_INVALID, "that is no answer");
	if (fd < 0 || write(fd, &(uint8_t){ answer }, 1) < 0)
		return error_set(err, SBX_ERR_NOT_FOUND, "no question %" PRIu64 " is open", number);
	return 0;
}

static const char *answers_of(char name[NAME_SIZE], const char *workspace)
{
	uint8_t digest[SHA256_DIGEST_SIZE];
	struct sha256_ctx hash;
	char *digits = stpcpy(name, "always-");

	sha256_init(&hash);
	sha256_update(&hash, strlen(workspace), (const uint8_t *)workspace);
	sha256_digest(&hash, sizeof(digest), digest);
	base16_encode_update(digits, sizeof(digest), digest);
	digits[2 * sizeof(digest)] = '\0';
	return name;
}

bool board_is_always_allowed(int board_fd, const char *workspace, const char *op,
			     const char *target)
{
	char name[NAME_SIZE];
	auto_json struct json_object *list = read_json(board_fd, answers_of(name, workspace));

	for (size_t i = 0; i < jsonc_count(list); i++)
		if (!strcmp(field_text(jsonc_item(list, i), "op") ?: "", op) &&
		    !strcmp(field_text(jsonc_item(list, i), "target") ?: "", target))
			return true;
	return false;
}

int board_allow_always(int board_fd, const char *workspace, const char *op, const char *target)
{
	auto_close int held = lock(board_fd);
	char name[NAME_SIZE];
	auto_json struct json_object *list = read_json(board_fd, answers_of(name, workspace));
	struct json_object *item;

	if (held < 0)
		return held;
	if (!json_object_is_type(list, json_type_array)) {
		json_object_put(list);
		list = json_object_new_array();
	}
	item = list ? json_object_new_object() : NULL;
	field_set_text(item, "op", op);
	field_set_text(item, "target", target);
	if (!item || json_object_array_add(list, item))
		return -ENOMEM;
	return write_json(board_fd, name, list);
}

int sbx_ask_forget(const char *workspace, char **json, struct sbx_error *err)
{
	auto_free char *real = realpath(workspace ?: ".", NULL);
	auto_json struct json_object *list = NULL;
	auto_close int board_fd = -1, held = -1;
	char name[NAME_SIZE];

	if (!real)
		return error_system(err, errno, "cannot find %s", workspace ?: ".");
	board_fd = board_open(err);
	if (board_fd < 0)
		return board_fd;
	held = lock(board_fd);
	list = read_json(board_fd, answers_of(name, real)) ?: json_object_new_array();
	if (unlinkat(board_fd, name, 0) < 0 && errno != ENOENT)
		return error_system(err, errno, "cannot forget the answers for %s", real);
	return listing_give(list, json, err);
}
