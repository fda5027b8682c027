// SPDX-License-Identifier: MIT
/* Built both natively and as a WebAssembly module. */
#include <stdio.h>

int main(void)
{
	return puts("hello, world") < 0;
}
