/* How a rig takes commands from a test: a word and a value on each line, answered with a number. */
#pragma once

#include <inttypes.h>
#include <stdio.h>

/* Returns when the test closes the rig's input. */
static inline void serve_commands(int64_t (*obey)(const char *word, const char *value))
{
	char line[128];

	setvbuf(stdout, NULL, _IOLBF, 0);
	puts("ok 0");
	while (fgets(line, sizeof(line), stdin)) {
		char word[32] = "", value[32] = "";

		sscanf(line, "%31s %31s", word, value);
		printf("ok %" PRId64 "\n", obey(word, value));
	}
}
