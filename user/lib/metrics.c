// SPDX-License-Identifier: MIT
#include "lib/client.h"

int sbx_metrics(struct sbx_client *client, char **text, struct sbx_error *err)
{
	return link_fetch(&client->agent, message_new("metrics"), "metrics", text, err);
}
