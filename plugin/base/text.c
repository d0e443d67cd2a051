#include "base/text.h"

#include <fnmatch.h>
#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

enum {
	SIGNIFICANT_DIGITS = 12
};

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

bool perfmon_take_pattern(const char **patterns, char pattern[PERFMON_PATTERN_SIZE])
{
	if (!*patterns || !**patterns)
		return false;
	size_t length = strcspn(*patterns, ",");

	perfmon_copy_text(pattern, PERFMON_MIN((size_t)PERFMON_PATTERN_SIZE, length + 1),
			  *patterns);
	*patterns += length + ((*patterns)[length] == ',');
	return true;
}

bool perfmon_matches(const char *patterns, const char *name)
{
	char pattern[PERFMON_PATTERN_SIZE];

	if (!patterns || !*patterns || !strcmp(patterns, name))
		return true;
	while (perfmon_take_pattern(&patterns, pattern))
		if (!fnmatch(pattern, name, FNM_CASEFOLD))
			return true;
	return false;
}

double perfmon_parse_real(const char *text, char **end)
{
	locale_t previous = use_own_locale();
	double value = strtod(text, end);

	uselocale(previous);
	return value;
}

/* `scaled` is the number times 10^decimals. printf() takes most of the time of a large table. */
static void add_digits(struct perfmon_buffer *out, bool is_negative, uint64_t scaled,
		       unsigned decimals)
{
	char digits[32], *first = digits + sizeof(digits);

	for (unsigned place = 0; scaled || place <= decimals; place++, scaled /= 10) {
		if (place && place == decimals)
			*--first = '.';
		*--first = (char)('0' + scaled % 10);
	}
	if (is_negative)
		*--first = '-';
	perfmon_buffer_add(out, first, (size_t)(digits + sizeof(digits) - first));
}

void perfmon_format_integer(struct perfmon_buffer *out, uint64_t value)
{
	add_digits(out, false, value, 0);
}

static const double POWERS[] = { 1e0, 1e1, 1e2,	 1e3,  1e4,  1e5,  1e6,	 1e7,
				 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15 };

/* False if the digits do not fit, or if the product's own rounding could change the last. */
static bool scale(double value, unsigned decimals, uint64_t *scaled)
{
	double product = decimals < PERFMON_COUNT_OF(POWERS) ? fabs(value) * POWERS[decimals] : NAN;

	if (!(product < POWERS[SIGNIFICANT_DIGITS]))
		return false;
	*scaled = (uint64_t)(int64_t)(product + 0.5);
	return fabs(product - (double)*scaled) < 0.499;
}

static void print_real(struct perfmon_buffer *out, double value, int precision, bool is_fixed)
{
	locale_t previous = use_own_locale();

	perfmon_buffer_printf(out, is_fixed ? "%.*f" : "%.*g", precision, value);
	uselocale(previous);
}

void perfmon_format_real(struct perfmon_buffer *out, double value, unsigned decimals)
{
	uint64_t scaled;

	/* What rounds to zero has no sign: table parsers drop a row with "-0.00". */
	if (scale(value, decimals, &scaled))
		add_digits(out, value < 0 && scaled, scaled, decimals);
	else
		print_real(out, value < 0 && value > -0.5 * pow(10, -(double)decimals) ? 0 : value,
			   (int)decimals, true);
}

void perfmon_format_precise(struct perfmon_buffer *out, double value)
{
	unsigned decimals = PERFMON_COUNT_OF(POWERS) - 1;
	uint64_t scaled;

	while (decimals && fabs(value) * POWERS[decimals] >= POWERS[SIGNIFICANT_DIGITS])
		decimals--;
	if ((value != 0 && fabs(value) < 1e-4) || !scale(value, decimals, &scaled) ||
	    (double)scaled == POWERS[SIGNIFICANT_DIGITS]) {
		print_real(out, value, SIGNIFICANT_DIGITS, false);
		return;
	}
	for (; decimals && scaled % 10 == 0; decimals--)
		scaled /= 10;
	add_digits(out, signbit(value), scaled, decimals);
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
