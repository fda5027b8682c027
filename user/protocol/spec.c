// SPDX-License-Identifier: MIT
#include "protocol/spec.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/system.h"

#define STEP_ALIGN 8

static void add_step(struct buffer *steps, const struct step *step, const char *texts, size_t size)
{
	static const char zeros[STEP_ALIGN];
	size_t padding = STEP_ALIGN - size % STEP_ALIGN;
	struct step head = *step;

	head.size = sizeof(head) + size + padding;
	buffer_add(steps, &head, sizeof(head));
	buffer_add(steps, texts, size);
	buffer_add(steps, zeros, padding);
}

void spec_add_step(struct buffer *steps, const struct step *step, const char *path)
{
	add_step(steps, step, path, strlen(path));
}

void spec_add_cover(struct buffer *steps, unsigned int flags, const char *path, const char *text)
{
	auto_buffer struct buffer both = { 0 };

	buffer_add_string(&both, path);
	buffer_add_text(&both, text);
	steps->failed |= both.failed;
	add_step(steps, &(struct step){ STEP_COVER, flags }, both.data, both.size);
}

const char *step_text(const struct step *step)
{
	size_t at = strlen(step->path) + 1;

	return sizeof(*step) + at < step->size ? step->path + at : "";
}

void spec_encode(struct buffer *out, struct spec_header header, const struct buffer *steps,
		 const struct buffer *table, const struct buffer *network, const char *profile)
{
	header.version = SPEC_VERSION;
	header.steps_size = steps->size;
	header.table_size = table->size;
	header.network_size = network->size;
	header.profile_size = strlen(profile) + 1;
	buffer_add(out, &header, sizeof(header));
	buffer_add(out, steps->data, steps->size);
	buffer_add(out, table->data, table->size);
	buffer_add(out, network->data, network->size);
	buffer_add_string(out, profile);
	out->failed |= steps->failed || table->failed || network->failed;
}

void spec_encode_without_table(struct buffer *out, const struct spec *base,
			       const struct spec *rules)
{
	const struct buffer steps = { (char *)(base->header + 1), base->header->steps_size };
	const struct buffer network = { (char *)rules->network, rules->header->network_size };

	spec_encode(out, *base->header, &steps, &(struct buffer){ 0 }, &network, rules->profile);
}

int spec_pack_network(const struct spec *spec)
{
	return memfd_from(spec->network, spec->header->network_size);
}

int spec_pack_table(const struct spec *spec)
{
	return memfd_from(spec->table, spec->header->table_size);
}

/* Absolute, with no empty, "." or ".." name. */
static bool is_canonical(const char *path)
{
	if (!strcmp(path, "/"))
		return true;
	if (*path != '/')
		return false;
	while (*path++) {
		size_t size = strcspn(path, "/");

		if (size <= 2 && strspn(path, ".") == size)
			return false;
		path += size;
	}
	return true;
}

static bool steps_are_valid(const char *bytes, size_t size)
{
	for (size_t count = 0; size; count++) {
		const struct step *step = (const struct step *)bytes;

		if (count == SPEC_STEPS_MAX || size <= sizeof(*step) ||
		    step->size <= sizeof(*step) || step->size > size || step->size % STEP_ALIGN ||
		    step->size >
			    sizeof(*step) + (step->kind == STEP_COVER ? SPEC_COVER_MAX : PATH_MAX))
			return false;
		if (bytes[step->size - 1] || step->kind >= STEP_KINDS ||
		    strlen(step->path) >= PATH_MAX || !is_canonical(step->path))
			return false;
		size -= step->size;
		bytes += step->size;
	}
	return true;
}

int spec_parse(struct spec *spec, struct sbx_error *err)
{
	const struct spec_header *header = (const struct spec_header *)spec->bytes.data;
	size_t size = spec->bytes.size;
	const char *steps;

	if (size < sizeof(*header) || header->version != SPEC_VERSION ||
	    header->flags & ~SPEC_FLAGS)
		return error_set(err, SBX_ERR_PROTOCOL,
				 "the sandbox's spec is of an unknown version");
	steps = (const char *)(header + 1);
	if (sizeof(*header) + (uint64_t)header->steps_size + header->table_size +
			    header->network_size + header->profile_size !=
		    size ||
	    header->network_size > SPEC_NETWORK_MAX || !header->profile_size ||
	    header->profile_size > SPEC_PROFILE_MAX || spec->bytes.data[size - 1] ||
	    !steps_are_valid(steps, header->steps_size))
		return error_set(err, SBX_ERR_PROTOCOL, "the sandbox's spec is malformed");
	spec->header = header;
	spec->table = (const uint32_t *)(steps + header->steps_size);
	spec->network = steps + header->steps_size + header->table_size;
	spec->profile = spec->network + header->network_size;
	return 0;
}

int bulk_read(int fd, size_t limit, struct buffer *out, struct sbx_error *err)
{
	struct stat st;
	char *end;

	if (fcntl(fd, F_GET_SEALS) < 0 || fstat(fd, &st) < 0)
		return error_set(err, SBX_ERR_PROTOCOL, "bulk data must come in a memfd");
	if ((uint64_t)st.st_size > limit)
		return error_set(err, SBX_ERR_LIMIT, "%jd bytes are over the limit of %zu",
				 (intmax_t)st.st_size, limit);
	end = buffer_reserve(out, st.st_size);
	if (!end)
		return error_memory(err);
	if (pread(fd, end, st.st_size, 0) != st.st_size)
		return error_set(err, SBX_ERR_PROTOCOL, "bulk data could not be read whole");
	buffer_resize(out, out->size + st.st_size);
	return 0;
}

int spec_read(struct spec *spec, int fd, struct sbx_error *err)
{
	return bulk_read(fd, SPEC_SIZE_MAX, &spec->bytes, err) ?: spec_parse(spec, err);
}

void spec_done(struct spec *spec)
{
	buffer_done(&spec->bytes);
	*spec = (struct spec){ 0 };
}

const struct step *spec_next_step(const struct spec *spec, const struct step *step)
{
	const char *next =
		step ? (const char *)step + step->size : (const char *)(spec->header + 1);

	return next < (const char *)spec->table ? (const struct step *)next : NULL;
}

const struct step *spec_find_step(const struct spec *spec, enum step_kind kind)
{
	const struct step *step = NULL;

	while ((step = spec_next_step(spec, step)) && step->kind != kind)
		;
	return step;
}

int step_open(const struct step *step, struct sbx_error *err)
{
	auto_close int fd = open_exact(AT_FDCWD, step->path);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return error_system(err, fd < 0 ? fd : errno, "cannot open %s", step->path);
	if (step->device && (st.st_dev != step->device || st.st_ino != step->inode))
		return error_set(err, SBX_ERR_IO, "%s was replaced while the sandbox started",
				 step->path);
	return take_fd(&fd);
}
