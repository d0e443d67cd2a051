/* The modifiers of perf, libpfm4 and Intel's metric files. */
#include "pmu/names.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
	MOST_PRECISE = 3
};

bool perfmon_modifiers_read(const char *word, struct perfmon_modifiers *modifiers)
{
	/* The letters after P say how perf schedules an event, or add nothing to a thread's counts.
	 */
	if (word[strspn(word, "ukUKpPhHISDWebX")] || (strchr(word, 'h') && !strpbrk(word, "ukUK")))
		return false;
	modifiers->user |= strpbrk(word, "uU") != NULL;
	modifiers->kernel |= strpbrk(word, "kK") != NULL;
	for (; *word; word++)
		if (tolower((unsigned char)*word) == 'p')
			modifiers->precise =
				*word == 'P' ? MOST_PRECISE
					     : PERFMON_MIN(modifiers->precise + 1, MOST_PRECISE);
	return true;
}

/* c=2 or c2 is the counter mask, e=1 or e1 counts edges, and i=1 or i1 inverts the mask. */
static bool read_flag(const char *word, bool may_be_bare, struct perfmon_modifiers *modifiers)
{
	int letter = tolower((unsigned char)*word);
	unsigned shift = letter == 'c' ? 24 : letter == 'e' ? 18 : 23;
	uint64_t most = letter == 'c' ? UINT8_MAX : 1;
	char *end;

	if (!letter || !strchr("cei", letter))
		return false;
	word = may_be_bare && letter != 'c' && !word[1] ? "1" : word + 1 + (word[1] == '=');
	uint64_t value = strtoul(word, &end, 0);

	if (!isdigit((unsigned char)*word) || *end || !value || value > most)
		return false;
	modifiers->flags |= value << shift;
	modifiers->flag_mask |= most << shift;
	return true;
}

void perfmon_modifiers_take(char *name, bool all_letters, struct perfmon_modifiers *modifiers)
{
	/* Beside libpfm4's c=N, a bare e is libpfm4's edge and not perf's "exclusive". */
	bool has_mask = strcasestr(name, ":c=");

	for (char *colon; (colon = strrchr(name, ':')) && colon > name && colon[-1] != ':';
	     *colon = '\0') {
		const char *word = colon + 1;
		bool may_be_perfs = *word && (all_letters || !word[strspn(word, "ukUK")]);

		if (!read_flag(word, has_mask, modifiers) &&
		    !(may_be_perfs && perfmon_modifiers_read(word, modifiers)))
			break;
	}
}
