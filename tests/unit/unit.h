#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

/* cmocka needs those first. */
#include <cmocka.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define assert_contains(text, part)                                                                \
	do {                                                                                       \
		if (!strstr(text, part))                                                           \
			fail_msg("'%s' is not in '%s'", part, text);                               \
	} while (0)

#define assert_near(value, expected, tolerance)                                                    \
	do {                                                                                       \
		if (!(fabs((double)(value) - (double)(expected)) <= (tolerance)))                  \
			fail_msg("%s is %.9g, not %.9g", #value, (double)(value),                  \
				 (double)(expected));                                              \
	} while (0)

#define TEST(name) static void name(__attribute__((unused)) void **state)

/* Seeded, so that a failure comes again. */
static inline uint32_t dice(uint32_t sides)
{
	static uint64_t seed = 1;

	seed = seed * 6364136223846793005ULL + 1442695040888963407ULL;
	return (uint32_t)((seed >> 32) * sides >> 32);
}
