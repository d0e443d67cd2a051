/* How every perfmon call reports a failure. */
#ifndef PERFMON_ERROR_H
#define PERFMON_ERROR_H

/**
 * A call that fails returns a negative errno value (or NULL) and, if given one of these, fills it.
 * The caller owns it; pass NULL when the code is enough.
 */
struct perfmon_error {
	int code;	/**< The negative errno value. */
	char text[508]; /**< The cause and, where there is one, the remedy. */
};

#endif
