// SPDX-License-Identifier: MIT
/*
 * sbx-probe: what `doctor` runs in its sandboxes, since a host may have no shell or network client.
 *
 *   sbx-probe                              does nothing
 *   sbx-probe create PATH                  makes a file
 *   sbx-probe connect ADDRESS PORT TEXT    sends TEXT, and prints all that comes back
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static int fail(const char *call)
{
	perror(call);
	return 1;
}

static int converse(const char *host, const char *port, const char *text)
{
	struct sockaddr_in address = { AF_INET, htons(strtoul(port, NULL, 10)) };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	char reply[512];
	ssize_t size;

	if (inet_pton(AF_INET, host, &address.sin_addr) != 1)
		return 2;
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return fail("connect");
	if (send(fd, text, strlen(text), MSG_NOSIGNAL) < 0)
		return fail("send");
	while ((size = read(fd, reply, sizeof(reply))) > 0)
		fwrite(reply, 1, size, stdout);
	return size < 0 ? fail("read") : 0;
}

int main(int argc, char **argv)
{
	if (argc == 3 && !strcmp(argv[1], "create"))
		return open(argv[2], O_WRONLY | O_CREAT | O_EXCL, 0600) < 0 ? fail("open") : 0;
	if (argc == 5 && !strcmp(argv[1], "connect"))
		return converse(argv[2], argv[3], argv[4]);
	return argc == 1 ? 0 : 2;
}
