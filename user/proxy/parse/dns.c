// SPDX-License-Identifier: MIT
#include "proxy/parse/dns.h"

#include <ctype.h>
#include <string.h>

#include "proxy/parse/cursor.h"

#define HEADER_SIZE 12
#define LABEL_SIZE_MAX 63
#define CLASS_INTERNET 1
#define POINTER_TO_QUESTION (0xc000 | HEADER_SIZE)

#define FLAG_RESPONSE 0x8000
#define FLAGS_OPCODE 0x7800
#define FLAG_RECURSION_DESIRED 0x0100
#define FLAG_RECURSION_AVAILABLE 0x0080

/* A compression pointer counts as too long a label: the first name has nothing to point to. */
static bool read_name(struct cursor *input, char name[NET_NAME_MAX + 1])
{
	size_t size = 0;

	for (;;) {
		const struct cursor label = cursor_vector(input, 1);

		if (!label.left)
			return !input->overrun;
		if (label.left > LABEL_SIZE_MAX || size + !!size + label.left > NET_NAME_MAX)
			return false;
		if (size)
			name[size++] = '.';
		for (const uint8_t *at = label.at; at < label.at + label.left; at++)
			name[size++] =
				isalnum(*at) || *at == '-' || *at == '_' ? tolower(*at) : '?';
	}
}

int dns_read_query(const void *data, size_t size, struct dns_query *query)
{
	struct cursor input = { data, size };
	char checked[NET_NAME_MAX + 1];
	const uint8_t *question;
	uint32_t questions, class;

	*query = (struct dns_query){ .id = cursor_number(&input, 2) };
	query->flags = cursor_number(&input, 2);
	questions = cursor_number(&input, 2);
	cursor_take(&input, 6); /* the counts of what follows the question, which is ignored */
	if (input.overrun || query->flags & FLAG_RESPONSE)
		return -1;
	if (query->flags & FLAGS_OPCODE)
		return DNS_NOT_IMPLEMENTED;
	question = input.at;
	if (questions != 1 || !read_name(&input, query->name))
		return DNS_FORMAT_ERROR;
	query->type = cursor_number(&input, 2);
	class = cursor_number(&input, 2);
	if (input.overrun)
		return DNS_FORMAT_ERROR;
	query->question_size = input.at - question;
	memcpy(query->question, question, query->question_size);
	query->is_host_name = net_name_read(query->name, strlen(query->name), checked);
	return class == CLASS_INTERNET ? DNS_NO_ERROR : DNS_NOT_IMPLEMENTED;
}

static uint8_t *put_words(uint8_t *at, const uint16_t words[6])
{
	for (int i = 0; i < 6; i++) {
		*at++ = words[i] >> 8;
		*at++ = words[i] & 0xff;
	}
	return at;
}

size_t dns_write_answer(const struct dns_query *query, enum dns_code code,
			const struct in6_addr *address, uint8_t answer[DNS_ANSWER_MAX])
{
	const bool v4 = address && IN6_IS_ADDR_V4MAPPED(address);
	const bool fits = address && query->type == (v4 ? DNS_TYPE_A : DNS_TYPE_AAAA);
	const uint16_t size = v4 ? 4 : 16;
	const uint16_t flags = FLAG_RESPONSE | FLAG_RECURSION_AVAILABLE | code |
			       (query->flags & (FLAGS_OPCODE | FLAG_RECURSION_DESIRED));
	const uint16_t header[6] = { query->id, flags, query->question_size > 0, fits };
	const uint16_t record[6] = {
		POINTER_TO_QUESTION, query->type, CLASS_INTERNET, 0, DNS_TTL_S, size,
	};
	uint8_t *at = mempcpy(put_words(answer, header), query->question, query->question_size);

	if (fits)
		at = mempcpy(put_words(at, record), address->s6_addr + 16 - size, size);
	return at - answer;
}
