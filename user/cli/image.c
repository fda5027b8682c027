// SPDX-License-Identifier: MIT
#include "cli/cli.h"

#define SHORT_ID 12

static void show_list(struct json_object *images)
{
	for (size_t i = 0; i < json_object_array_length(images); i++) {
		struct json_object *image = json_object_array_get_idx(images, i);

		json_object_object_add(
			image, "id", json_object_new_string_len(field_text(image, "id"), SHORT_ID));
	}
	cli_table(images, (const char *[]){ "id", "bytes", "used_by", "name", NULL });
}

static void show_pulled(struct json_object *image)
{
	cli_print("%s", field_text(image, "id"));
}

static void show_removed(struct json_object *image)
{
	const char *id = field_text(image, "id"), *user = field_text(image, "used_by");

	if (field_flag(image, "removed"))
		cli_print("removed %.*s", SHORT_ID, id);
	else if (user)
		cli_say("%.*s stays while a %s uses it; then `sbxctl image prune` removes it",
			SHORT_ID, id, user);
}

static void show_pruned(struct json_object *images)
{
	for (size_t i = 0; i < json_object_array_length(images); i++)
		show_removed(json_object_array_get_idx(images, i));
}

static int pull(struct cli *cli)
{
	const struct sbx_image_opts opts = { sizeof(opts), .progress_fd = STDERR_FILENO };
	char *json = NULL;

	return sbx_image_pull(cli->operands[0], &opts, &json, cli->err)
		       ?: cli_show(cli, json, show_pulled);
}

static int list(struct cli *cli)
{
	char *json = NULL;

	return sbx_image_list(&json, cli->err) ?: cli_show(cli, json, show_list);
}

static int forget(struct cli *cli)
{
	char *json = NULL;

	return sbx_image_remove(cli->operands[0], &json, cli->err)
		       ?: cli_show(cli, json, show_removed);
}

static int prune(struct cli *cli)
{
	char *json = NULL;

	return sbx_image_prune(cli->options[OPTION_ALL], &json, cli->err)
		       ?: cli_show(cli, json, show_pruned);
}

const struct command image_commands[] = {
	{ "image pull", "REF", "Fetch an image, or the one that its tag has moved to", pull,
	  TAKES(JSON), 1, 1,
	  .notes =
		  "REF is a name in a registry, oci:DIR, oci-archive:FILE or docker-archive:FILE." },
	{ "image list", "", "List your images", list, TAKES(JSON) },
	{ "image remove", "REF", "Remove an image's name, and the image once nothing uses it",
	  forget, TAKES(JSON), 1, 1 },
	{ "image prune", "", "Remove the images that have no name and no use", prune,
	  TAKES(ALL) | TAKES(JSON), .notes = "--all also removes those that have a name." },
	{ NULL },
};
