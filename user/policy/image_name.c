// SPDX-License-Identifier: MIT
#include "policy/image_name.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

#include "base/buffer.h"
#include "base/path.h"
#include "rules/reach.h"

#define DIGITS "0123456789"
#define SMALL "abcdefghijklmnopqrstuvwxyz" DIGITS
#define ALPHANUMERIC SMALL "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define NAME_SIZE_MAX 512
#define TAG_SIZE_MAX 128
#define DIGEST_START "sha256:"
#define DIGEST_DIGITS 64
#define USUAL_REGISTRY "docker.io"
#define REGISTRY_SCHEME "docker://"
#define FOLDER_KIND "oci:"

/* The size of "oci:" or its like at the start of NAME, or 0. */
static size_t kind_size(const char *name)
{
	static const char *const kinds[] = { FOLDER_KIND, "oci-archive:", "docker-archive:" };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (!strncmp(name, kinds[i], strlen(kinds[i])))
			return strlen(kinds[i]);
	return 0;
}

static int refuse(const char *given, const char *why, struct sbx_error *err)
{
	int ret = error_set(err, SBX_ERR_INVALID, "\"%.200s\" names no image: %s", given, why);

	error_hint(err, "write [REGISTRY/]NAME[:TAG], NAME@sha256:DIGEST, oci:DIR, "
			"oci-archive:FILE or docker-archive:FILE");
	return ret;
}

/* skopeo takes what follows the first colon for the name of an image inside. */
static int complete_path(const char *given, const char *folder, struct buffer *out,
			 struct sbx_error *err)
{
	const char *start = given + kind_size(given), *inner = strchrnul(start, ':');
	auto_free char *written = strndup(start, inner - start);
	auto_free char *path = NULL;

	if (inner == start)
		return refuse(given, "its path is empty", err);
	if (written)
		path = folder ? path_join(folder, written) : path_absolute(written);
	if (!path)
		return error_system(err, errno, "cannot locate %.200s", given);
	path_normalise(path);
	if (strchr(path, ':') || strlen(path) + strlen(inner) > PATH_MAX - NAME_MAX)
		return refuse(given, "its full path has a colon, or is too long", err);
	buffer_printf(out, "%.*s%s%s", (int)(start - given), given, path, inner);
	return 0;
}

static bool is_made_of(const char *text, const char *characters)
{
	return *text && !text[strspn(text, characters)];
}

static bool is_registry(const char *text)
{
	size_t size = strspn(text, ALPHANUMERIC ".-");

	if (*text == '[') {
		size = 1 + strspn(text + 1, DIGITS "abcdefABCDEF:");
		if (text[size++] != ']')
			return false;
	} else if (!isalnum((unsigned char)*text)) {
		return false;
	}
	return !text[size] || (text[size] == ':' && is_made_of(text + size + 1, DIGITS));
}

static bool is_repository(const char *text)
{
	for (;;) {
		size_t size = strspn(text, SMALL "._-");

		if (!size || !strchr(SMALL, text[0]) || !strchr(SMALL, text[size - 1]))
			return false;
		if (text[size] != '/')
			return !text[size];
		text += size + 1;
	}
}

static bool is_tag(const char *text)
{
	return is_made_of(text, ALPHANUMERIC "_.-") && !strchr(".-", *text) &&
	       strlen(text) <= TAG_SIZE_MAX;
}

static bool is_digest(const char *text)
{
	return !strncmp(text, DIGEST_START, strlen(DIGEST_START)) &&
	       strlen(text) == strlen(DIGEST_START) + DIGEST_DIGITS &&
	       is_made_of(text + strlen(DIGEST_START), DIGITS "abcdef");
}

/* Cuts TEXT at SEPARATOR, and returns what followed that, or NULL. */
static char *cut_at(char *text, char separator)
{
	strsep(&text, (char[]){ separator, '\0' });
	return text;
}

static int complete_remote(const char *given, struct buffer *out, struct sbx_error *err)
{
	const bool has_scheme = !strncmp(given, REGISTRY_SCHEME, strlen(REGISTRY_SCHEME));
	const char *registry = USUAL_REGISTRY, *digest, *tag;
	char text[NAME_SIZE_MAX], *repository = text;
	size_t first;

	if (snprintf(text, sizeof(text), "%s", given + has_scheme * strlen(REGISTRY_SCHEME)) >=
	    (int)sizeof(text))
		return refuse(given, "it is too long", err);
	digest = cut_at(text, '@');
	first = strcspn(text, "/");
	if (text[first] &&
	    (strcspn(text, ".:") < first || !strncmp(text, "localhost/", first + 1))) {
		registry = text;
		repository = cut_at(text, '/');
	}
	tag = cut_at(repository, ':');
	if (!is_registry(registry))
		return refuse(given, "its registry is not HOST or HOST:PORT", err);
	if (!is_repository(repository))
		return refuse(given, "its name is not made of small letters, digits and ._-/", err);
	if (tag && !is_tag(tag))
		return refuse(given, "its tag is not made of letters, digits and ._-", err);
	if (digest && !is_digest(digest))
		return refuse(given, "its digest is not sha256: and 64 hexadecimal digits", err);
	buffer_printf(out, "%s/", registry);
	if (!strcmp(registry, USUAL_REGISTRY) && !strchr(repository, '/'))
		buffer_add_text(out, "library/");
	if (digest)
		buffer_printf(out, "%s@%s", repository, digest);
	else
		buffer_printf(out, "%s:%s", repository, tag ?: "latest");
	return 0;
}

int image_name_complete(const char *given, const char *folder, char **name, struct sbx_error *err)
{
	auto_buffer struct buffer out = { 0 };
	int ret = kind_size(given) ? complete_path(given, folder, &out, err)
				   : complete_remote(given, &out, err);

	if (ret)
		return ret;
	*name = buffer_take(&out);
	return *name ? 0 : error_memory(err);
}

bool image_name_file(const char *name, char file[PATH_MAX])
{
	const char *path = name + kind_size(name);
	bool is_folder = !strncmp(name, FOLDER_KIND, strlen(FOLDER_KIND));

	if (path != name)
		snprintf(file, PATH_MAX, "%.*s%s", (int)strcspn(path, ":"), path,
			 is_folder ? "/index.json" : "");
	return path != name;
}

/* inet_aton() also reads the short and the octal forms, as a resolver may. */
static bool read_address(const char *name, struct in6_addr *address)
{
	const bool bracketed = *name == '[';
	char host[NAME_SIZE_MAX];
	struct in_addr four;

	name += bracketed;
	snprintf(host, sizeof(host), "%.*s", (int)strcspn(name, bracketed ? "]" : ":/"), name);
	if (bracketed)
		return inet_pton(AF_INET6, host, address) == 1;
	if (!inet_aton(host, &four))
		return false;
	*address = (struct in6_addr){ .s6_addr = { [10] = 0xff, 0xff } };
	address->s6_addr32[3] = four.s_addr;
	return true;
}

bool image_name_is_loopback(const char *name)
{
	struct in6_addr address;

	if (!read_address(name, &address))
		return !strncmp(name, "localhost", strlen("localhost")) &&
		       strcspn(name, ":/") == strlen("localhost");
	return IN6_IS_ADDR_LOOPBACK(&address) ||
	       (IN6_IS_ADDR_V4MAPPED(&address) && address.s6_addr[12] == IN_LOOPBACKNET);
}

int image_name_check_registry(const char *name, bool asked, struct sbx_error *err)
{
	struct in6_addr address;
	int ret;

	if (kind_size(name) || !read_address(name, &address) || !reach_special(&address) ||
	    image_name_is_loopback(name))
		return 0;
	if (!reach_is_private(&address))
		return error_set(
			err, SBX_ERR_FORBIDDEN,
			"no registry can be at a metadata, link-local or reserved address");
	if (asked)
		return 0;
	ret = error_set(err, SBX_ERR_FORBIDDEN, "a policy cannot pull from a private address");
	error_hint(err, "if that registry is yours, run `sbxctl image pull %.300s`", name);
	return ret;
}
