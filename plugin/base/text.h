/* Users' text: keeping it harmless, and guessing what a mistyped word meant. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

/* What perfmon_escape() writes as \xNN. Each level includes the one before. */
enum perfmon_escape {
	PERFMON_ESCAPE_INVALID,	  /* bytes that are not UTF-8 */
	PERFMON_ESCAPE_CONTROLS,  /* characters that a terminal would obey */
	PERFMON_ESCAPE_NON_ASCII, /* for clients that take ASCII only */
};

void perfmon_escape(struct perfmon_buffer *out, const char *text, enum perfmon_escape level);
/* The same, but line ends stay line ends. */
void perfmon_escape_lines(struct perfmon_buffer *out, const char *text, enum perfmon_escape level);
bool perfmon_is_plain_ascii(const char *text);

/* Copies as much as fits, always with a terminator. */
void perfmon_copy_text(char *to, size_t size, const char *from);
/* Cuts white space off both ends, in place. */
char *perfmon_trim(char *text);
/* Whether `word` is in a list separated by spaces or commas, in any letter case. */
bool perfmon_list_has(const char *list, const char *word);
/* Whether `name` matches one of the comma-separated shell patterns. NULL and "" match all. */
bool perfmon_matches(const char *patterns, const char *name);

enum {
	PERFMON_PATTERN_SIZE = 256
};

/* Takes the first pattern off such a list. False at its end. */
bool perfmon_take_pattern(const char **patterns, char pattern[PERFMON_PATTERN_SIZE]);

/* strtod and "%.*f" with a decimal point, whatever locale the host has set. */
double perfmon_parse_real(const char *text, char **end);
void perfmon_format_real(struct perfmon_buffer *out, double value, unsigned decimals);

/* "%.12g" in the same way, and a whole number. */
void perfmon_format_precise(struct perfmon_buffer *out, double value);
void perfmon_format_integer(struct perfmon_buffer *out, uint64_t value);

/* perfmon_format_real() as a text in `arena`. */
const char *perfmon_real_text(struct perfmon_arena *arena, double value, unsigned decimals);
/* Two or three digits of a number, such as "0.25", "3.5" or "120". */
const char *perfmon_short_text(struct perfmon_arena *arena, double value);
/* Such as "0.25 ms" or "16.8 ms"; only from ten seconds on, "12 s". */
const char *perfmon_time_text(struct perfmon_arena *arena, double seconds);

/* Collects the candidates that `word` could be a mistyping or a part of. Start with { .word = ...
 * }. */
struct perfmon_suggestion {
	const char *word;
	struct {
		char text[80];
		size_t distance;
	} best[3];
	char text[272];
};

void perfmon_suggest(struct perfmon_suggestion *suggestion, const char *candidate);
/* "; did you mean a or b?", or `otherwise` when no candidate was near. */
const char *perfmon_suggestion_text(struct perfmon_suggestion *suggestion, const char *otherwise);
