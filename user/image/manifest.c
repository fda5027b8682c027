// SPDX-License-Identifier: MIT
#include "image/manifest.h"

#include <fcntl.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>

#include "base/field.h"
#include "base/file.h"
#include "base/jsonc.h"
#include "image/fetch.h"
#include "image/limits.h"

#define DIGEST_START "sha256:"
#define JSON_DEPTH 32
#define BLOCK_SIZE (64 << 10)

#if defined(__x86_64__)
#define ARCHITECTURE "amd64"
#elif defined(__aarch64__)
#define ARCHITECTURE "arm64"
#else
#define ARCHITECTURE NULL /* whatever skopeo chose */
#endif

static int hash_file(int fd, char digest[IMAGE_ID_SIZE])
{
	auto_free uint8_t *block = malloc(BLOCK_SIZE);
	uint8_t bytes[SHA256_DIGEST_SIZE];
	struct sha256_ctx hash;
	ssize_t size = -1;

	sha256_init(&hash);
	for (off_t at = 0; block && (size = pread(fd, block, BLOCK_SIZE, at)) > 0; at += size)
		sha256_update(&hash, size, block);
	if (size < 0)
		return -errno;
	sha256_digest(&hash, sizeof(bytes), bytes);
	base16_encode_update(digest, sizeof(bytes), bytes);
	return 0;
}

int manifest_open_blob(const struct image_store *store, const char *digest, struct sbx_error *err)
{
	auto_close int fd = image_store_open_in(store, IMAGES_BLOBS, digest, O_RDONLY);
	char found[IMAGE_ID_SIZE] = "";
	int ret = fd < 0 ? fd : hash_file(fd, found);

	if (ret)
		return error_system(err, ret, "cannot read blob %.12s", digest);
	if (!strcmp(found, digest))
		return take_fd(&fd);
	image_store_discard(store, IMAGES_BLOBS, digest, NULL);
	ret = error_set(err, SBX_ERR_IO, "blob %.12s does not match its digest", digest);
	error_hint(err, "it has been removed, and the next pull fetches it again");
	return ret;
}

static int refuse(const char *what, struct sbx_error *err)
{
	return error_set(err, SBX_ERR_INVALID, "its %s is malformed", what);
}

/* The hexadecimal part of a descriptor's digest, or NULL. */
static const char *digest_of(struct json_object *descriptor)
{
	const char *text = field_text(descriptor, "digest") ?: "";

	if (strncmp(text, DIGEST_START, strlen(DIGEST_START)) != 0)
		return NULL;
	return image_is_id(text + strlen(DIGEST_START)) ? text + strlen(DIGEST_START) : NULL;
}

static int read_json(int fd, const char *what, struct json_object **out, struct sbx_error *err)
{
	auto_buffer struct buffer text = { 0 };
	int ret = file_read_fd(fd, IMAGE_JSON_MAX, &text);

	if (ret == -EFBIG)
		return error_set(err, SBX_ERR_LIMIT, "its %s has more than %u MiB", what,
				 IMAGE_JSON_MAX >> 20);
	if (ret)
		return error_system(err, ret, "cannot read its %s", what);
	if (!text.size || json_parse(text.data, text.size, JSON_DEPTH, out, NULL))
		return refuse(what, err);
	return 0;
}

static int read_blob(const struct image_store *store, const char *digest, const char *what,
		     struct json_object **out, struct sbx_error *err)
{
	auto_close int fd = digest ? manifest_open_blob(store, digest, err) : refuse(what, err);

	return fd < 0 ? fd : read_json(fd, what, out, err);
}

static int take_layers(struct json_object *manifest, struct json_object *record,
		       struct sbx_error *err)
{
	struct json_object *layers = field_get(manifest, "layers", json_type_array);
	const char *digests[IMAGE_LAYERS_MAX + 1] = { NULL };

	if (jsonc_count(layers) > IMAGE_LAYERS_MAX)
		return error_set(err, SBX_ERR_LIMIT, "it has more than %d layers",
				 IMAGE_LAYERS_MAX);
	for (size_t i = 0; i < jsonc_count(layers); i++)
		if (!(digests[i] = digest_of(jsonc_item(layers, i))))
			return refuse("list of layers", err);
	field_set_texts(record, "layers", digests);
	return field_get(record, "layers", json_type_array) ? 0 : error_memory(err);
}

/* Of two entries with one key, the last counts. A policy takes the first. */
static int take_environment(struct json_object *config, struct json_object *record,
			    struct sbx_error *err)
{
	struct json_object *settings = field_get(config, "config", json_type_object);
	struct json_object *given = field_get(settings, "Env", json_type_array);
	auto_json struct json_object *env = json_object_new_array();
	size_t size = 0;

	for (size_t i = jsonc_count(given); env && i--;) {
		const char *entry = json_string_of(jsonc_item(given, i));

		if (!entry || *entry == '=' || !strchr(entry, '='))
			return refuse("environment", err);
		size += strlen(entry) + 1;
		if (size > IMAGE_ENV_MAX || i >= POLICY_ENV_MAX)
			return error_set(err, SBX_ERR_LIMIT,
					 "its environment has more than %d variables or %u KiB",
					 POLICY_ENV_MAX, IMAGE_ENV_MAX >> 10);
		json_object_array_add(env, json_object_new_string(entry));
	}
	field_set(record, "env", take_ptr(&env));
	return field_get(record, "env", json_type_array) ? 0 : error_memory(err);
}

static int check_platform(struct json_object *config, struct sbx_error *err)
{
	const char *system = field_text(config, "os") ?: "linux", *own = ARCHITECTURE;
	const char *architecture = field_text(config, "architecture") ?: own;

	if (!strcmp(system, "linux") && (!own || !strcmp(architecture, own)))
		return 0;
	return error_set(err, SBX_ERR_INVALID, "it is for %.32s on %.32s, not for this machine",
			 system, architecture ?: "any CPU");
}

int manifest_read(const struct image_store *store, char id[IMAGE_ID_SIZE],
		  struct json_object **record, struct sbx_error *err)
{
	auto_json struct json_object *index = NULL, *manifest = NULL, *config = NULL;
	auto_json struct json_object *made = json_object_new_object();
	auto_close int fd = openat(store->scratch_fd, FETCHED_INDEX, O_RDONLY | O_CLOEXEC);
	int ret = fd < 0 ? error_system(err, errno, "skopeo has left no index")
			 : read_json(fd, "index", &index, err);
	struct json_object *manifests = field_get(index, "manifests", json_type_array);
	const char *own = jsonc_count(manifests) ? digest_of(jsonc_item(manifests, 0)) : NULL;
	const char *config_digest;

	ret = ret ?: read_blob(store, own, "manifest", &manifest, err);
	config_digest = digest_of(field_get(manifest, "config", json_type_object));
	ret = ret ?: read_blob(store, config_digest, "configuration", &config, err);
	ret = ret ?: check_platform(config, err);
	ret = ret ?: take_layers(manifest, made, err);
	ret = ret ?: take_environment(config, made, err);
	if (ret || !own)
		return ret;
	field_set_number(made, "version", IMAGE_STORE_VERSION);
	field_set_text(made, "config", config_digest);
	memcpy(id, own, IMAGE_ID_SIZE);
	*record = take_ptr(&made);
	return 0;
}
