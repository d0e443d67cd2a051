/* Guessing what a mistyped word meant. */
#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum {
	LONGEST = 80,
	/* A candidate is near if one edit in this many letters, up to the most, makes the word. */
	LETTERS_FOR_AN_EDIT = 3,
	MOST_EDITS = 4
};

static bool same_letter(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Levenshtein's distance, with a swap of two neighbours as one edit. */
static size_t edit_distance(const char *a, const char *b)
{
	size_t a_length = strnlen(a, LONGEST), b_length = strnlen(b, LONGEST);
	size_t rows[3][LONGEST + 1] = { { 0 } };

	for (size_t j = 0; j <= b_length; j++)
		rows[0][j] = j;
	for (size_t i = 1; i <= a_length; i++) {
		size_t *row = rows[i % 3], *above = rows[(i + 2) % 3],
		       *two_above = rows[(i + 1) % 3];

		row[0] = i;
		for (size_t j = 1; j <= b_length; j++) {
			row[j] = PERFMON_MIN(above[j - 1] + !same_letter(a[i - 1], b[j - 1]),
					     PERFMON_MIN(row[j - 1], above[j]) + 1);
			if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
			    same_letter(a[i - 2], b[j - 1]))
				row[j] = PERFMON_MIN(row[j], two_above[j - 2] + 1);
		}
	}
	return rows[a_length % 3][b_length];
}

void perfmon_suggest(struct perfmon_suggestion *suggestion, const char *candidate)
{
	size_t places = PERFMON_COUNT_OF(suggestion->best), length = strlen(suggestion->word);
	size_t distance = edit_distance(suggestion->word, candidate);

	if (length > 1 && strcasestr(candidate, suggestion->word))
		distance = 1;
	if (distance >
	    PERFMON_MIN(PERFMON_MAX(length / LETTERS_FOR_AN_EDIT, 1U), (size_t)MOST_EDITS))
		return;
	for (size_t i = 0; i < places; i++) {
		if (!strcasecmp(suggestion->best[i].text, candidate))
			return;
		if (*suggestion->best[i].text && suggestion->best[i].distance <= distance)
			continue;
		memmove(&suggestion->best[i + 1], &suggestion->best[i],
			(places - i - 1) * sizeof(suggestion->best[0]));
		perfmon_copy_text(suggestion->best[i].text, sizeof(suggestion->best[i].text),
				  candidate);
		suggestion->best[i].distance = distance;
		return;
	}
}

const char *perfmon_suggestion_text(struct perfmon_suggestion *suggestion, const char *otherwise)
{
	struct perfmon_buffer names = { 0 };

	for (size_t i = 0; i < PERFMON_COUNT_OF(suggestion->best) && *suggestion->best[i].text; i++)
		if (suggestion->best[i].distance <= suggestion->best[0].distance + 1)
			perfmon_buffer_join(&names, " or ", suggestion->best[i].text);
	if (names.length)
		snprintf(suggestion->text, sizeof(suggestion->text), "; did you mean %s?",
			 names.bytes);
	perfmon_buffer_free(&names);
	return *suggestion->text ? suggestion->text : otherwise;
}
