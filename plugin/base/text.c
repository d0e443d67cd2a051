#include "base/text.h"

#include <fnmatch.h>
#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

static locale_t utf8_locale;

static void make_locale(void)
{
	utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* Switches this thread to UTF-8 and decimal points. Returns the locale to go back to. */
static locale_t use_own_locale(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, make_locale);
	return uselocale(utf8_locale);
}

static size_t plain_prefix(const char *text)
{
	size_t length = 0;

	while (text[length] >= ' ' && text[length] <= '~')
		length++;
	return length;
}

bool perfmon_is_plain_ascii(const char *text)
{
	return !text[plain_prefix(text)];
}

static bool is_control(wchar_t character)
{
	bool reorders = (character >= 0x202a && character <= 0x202e) ||
			(character >= 0x2066 && character <= 0x2069);

	return character < ' ' || (character >= 0x7f && character < 0xa0) || reorders;
}

/* The length of the character at `text` if it may stay as it is, else 0. */
static size_t harmless_length(const char *text, enum perfmon_escape level)
{
	mbstate_t state = { 0 };
	wchar_t character = 0;

	if (level == PERFMON_ESCAPE_NON_ASCII)
		return 0;
	locale_t previous = use_own_locale();
	size_t length = mbrtowc(&character, text, strnlen(text, 4), &state);

	uselocale(previous);
	if (length > 4 || character > 0x10ffff)
		return 0;
	return level == PERFMON_ESCAPE_CONTROLS && is_control(character) ? 0 : length;
}

static void escape(struct perfmon_buffer *out, const char *text, enum perfmon_escape level,
		   bool lines)
{
	while (*text) {
		size_t length = plain_prefix(text);

		if (!length)
			length = lines && *text == '\n' ? 1 : harmless_length(text, level);
		if (length)
			perfmon_buffer_add(out, text, length);
		else
			perfmon_buffer_printf(out, "\\x%02x", (unsigned char)*text);
		text += length ? length : 1;
	}
}

void perfmon_escape(struct perfmon_buffer *out, const char *text, enum perfmon_escape level)
{
	escape(out, text, level, false);
}

void perfmon_escape_lines(struct perfmon_buffer *out, const char *text, enum perfmon_escape level)
{
	escape(out, text, level, true);
}

void perfmon_copy_text(char *to, size_t size, const char *from)
{
	size_t length = strnlen(from, size - 1);

	memcpy(to, from, length);
	to[length] = '\0';
}

char *perfmon_trim(char *text)
{
	text += strspn(text, " \t\r\n");
	for (size_t end = strlen(text); end && strchr(" \t\r\n", text[end - 1]); end--)
		text[end - 1] = '\0';
	return text;
}

bool perfmon_list_has(const char *list, const char *word)
{
	while (list && *list) {
		size_t length = strcspn(list, " \t,");

		if (length && length == strlen(word) && !strncasecmp(list, word, length))
			return true;
		list += length ? length : 1;
	}
	return false;
}

bool perfmon_matches(const char *patterns, const char *name)
{
	if (!patterns || !*patterns || !strcmp(patterns, name))
		return true;
	while (*patterns) {
		size_t length = strcspn(patterns, ",");
		char pattern[256];

		perfmon_copy_text(pattern, PERFMON_MIN(sizeof(pattern), length + 1), patterns);
		if (!fnmatch(pattern, name, FNM_CASEFOLD))
			return true;
		patterns += length + (patterns[length] == ',');
	}
	return false;
}

double perfmon_parse_real(const char *text, char **end)
{
	locale_t previous = use_own_locale();
	double value = strtod(text, end);

	uselocale(previous);
	return value;
}

void perfmon_format_real(struct perfmon_buffer *out, double value, unsigned decimals)
{
	locale_t previous = use_own_locale();

	/* What rounds to zero has no sign: table parsers drop a row with "-0.00". */
	if (value <= 0 && value > -0.5 * pow(10, -(double)decimals))
		value = 0;
	perfmon_buffer_printf(out, "%.*f", (int)decimals, value);
	uselocale(previous);
}

const char *perfmon_real_text(struct perfmon_arena *arena, double value, unsigned decimals)
{
	struct perfmon_buffer digits = { 0 };

	perfmon_format_real(&digits, value, decimals);
	const char *text = perfmon_arena_copy(arena, perfmon_buffer_text(&digits));

	arena->failed |= digits.failed;
	perfmon_buffer_free(&digits);
	return text;
}

const char *perfmon_short_text(struct perfmon_arena *arena, double value)
{
	unsigned decimals = value < 99.95;

	for (double rest = value; rest > 0 && rest < 0.995 && decimals < 6; decimals++)
		rest *= 10;
	return perfmon_real_text(arena, value, value > 0 ? decimals : 0);
}

const char *perfmon_time_text(struct perfmon_arena *arena, double seconds)
{
	if (seconds >= 10)
		return perfmon_arena_printf(arena, "%s s", perfmon_real_text(arena, seconds, 0));
	return perfmon_arena_printf(arena, "%s ms", perfmon_short_text(arena, seconds * 1e3));
}
