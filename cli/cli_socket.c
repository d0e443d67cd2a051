#include "cli/words.h"

#include "base/clock.h"
#include "base/text.h"

#include <arpa/telnet.h>
#include <math.h>
#include <string.h>

#define PROMPT "perfmon# "
#define CONTROL(letter) ((letter)&0x1f)

/* vppctl says nothing until asked. A pipe into socat speaks at once, and is spared the question. */
static const double GREETING_DELAY = 0.02;
static const unsigned char ask_terminal_type[] = { IAC, SB, TELOPT_TTYPE, TELQUAL_SEND, IAC, SE };

enum {
	DELETE = 0x7f,
	ESCAPE = 0x1b,
	LONGEST_NEGOTIATION = 256,
	HISTORY = 8
};

enum style {
	PLAIN,	  /* lines in, text out */
	ONE_SHOT, /* the same, and a NUL acknowledges each command */
	TERMINAL, /* we echo, edit and prompt */
};

struct console {
	enum style style;
	bool started, greeted, waiting, too_long, after_return;
	int escape_bytes; /* of a cursor key's sequence, so far */
	size_t length, lines, recalled;
	struct perfmon_table table; /* while it has more pages */
	char line[PERFMON_MAX_COMMAND_BYTES + 1];
	char history[HISTORY][256];
};

static void write_text(struct perfmon_connection *connection, const char *text)
{
	const struct console *console = connection->state;

	for (const char *end; console->style == TERMINAL && (end = strchr(text, '\n'));
	     text = end + 1)
		perfmon_buffer_printf(&connection->out, "%.*s\r\n", (int)(end - text), text);
	perfmon_buffer_add_text(&connection->out, text);
}

static void redraw(struct perfmon_connection *connection)
{
	struct console *console = connection->state;

	console->line[console->length] = '\0';
	write_text(connection, "\r\033[K" PROMPT);
	perfmon_escape(&connection->out, console->line, PERFMON_ESCAPE_CONTROLS);
}

static void finish_command(struct perfmon_connection *connection)
{
	const struct console *console = connection->state;

	if (console->style == ONE_SHOT)
		perfmon_buffer_add(&connection->out, "", 1);
	else if (console->style == TERMINAL)
		write_text(connection, PROMPT);
}

/* Writes a page of the console's table, or with `err` that. */
static void write_page(struct perfmon_connection *connection, const struct perfmon_error *err)
{
	struct console *console = connection->state;
	double wait = perfmon_cell_number(perfmon_table_get(&console->table, "wait"));
	struct perfmon_buffer text = { 0 };

	if (err)
		perfmon_format_error(&text, err);
	else
		perfmon_table_format(&text, &console->table);
	write_text(connection, perfmon_buffer_text(&text));
	connection->out.failed |= text.failed;
	perfmon_buffer_free(&text);
	if (console->table.rest && !err)
		return;
	perfmon_table_free(&console->table);
	console->waiting = !isnan(wait);
	if (console->waiting)
		connection->due = perfmon_seconds() + wait;
	else
		finish_command(connection);
}

static void run_line(struct perfmon_connection *connection, perfmon_cli_fn *cli)
{
	struct console *console = connection->state;
	struct perfmon_error err;
	int rc;

	console->line[console->length] = '\0';
	const char *line = perfmon_trim(console->line);

	if (*line)
		perfmon_copy_text(console->history[console->lines++ % HISTORY],
				  sizeof(console->history[0]), line);
	console->length = console->recalled = 0;
	connection->closing = perfmon_list_has("q quit exit", line);
	if (connection->closing)
		return;
	if (console->too_long)
		rc = perfmon_fail(&err, -E2BIG, "the command is longer than the limit of %d bytes",
				  PERFMON_MAX_COMMAND_BYTES);
	else
		rc = cli(line, NULL, &console->table, &err);
	console->too_long = false;
	write_page(connection, rc ? &err : NULL);
}

static void complete_line(struct perfmon_connection *connection, perfmon_cli_fn *cli)
{
	struct console *console = connection->state;
	struct perfmon_buffer request = { 0 };
	struct perfmon_table words = { 0 };

	perfmon_buffer_printf(&request, "complete %.*s", (int)console->length, console->line);
	if (!request.failed && !cli(request.bytes, NULL, &words, &(struct perfmon_error){ 0 }) &&
	    words.row_count == 1) {
		while (console->length && console->line[console->length - 1] != ' ')
			console->length--;
		for (const char *at = words.cells[0].text;
		     *at && console->length < PERFMON_MAX_COMMAND_BYTES - 1; at++)
			console->line[console->length++] = *at;
		console->line[console->length] = ' ';
		console->length += console->length < PERFMON_MAX_COMMAND_BYTES;
	}
	for (size_t i = 0; words.row_count > 1 && i < words.row_count; i++) {
		write_text(connection, i ? "" : "\n");
		perfmon_cell_format(&connection->out, words.cells[i], 0);
		write_text(connection, i + 1 < words.row_count ? "  " : "\n");
	}
	redraw(connection);
	perfmon_table_free(&words);
	perfmon_buffer_free(&request);
}

static void recall(struct console *console, char key)
{
	console->recalled +=
		key == 'A' && console->recalled < PERFMON_MIN(console->lines, (size_t)HISTORY);
	console->recalled -= key == 'B' && console->recalled;
	perfmon_copy_text(console->line, sizeof(console->line),
			  console->recalled
				  ? console->history[(console->lines - console->recalled) % HISTORY]
				  : "");
	console->length = strlen(console->line);
}

/* Returns whether the key was one for editing. */
static bool edit(struct perfmon_connection *connection, perfmon_cli_fn *cli, char key)
{
	struct console *console = connection->state;

	if (key == ESCAPE || console->escape_bytes) {
		bool ends = console->escape_bytes > 1 && key >= '@';

		console->escape_bytes = ends ? 0 : PERFMON_MIN(console->escape_bytes + 1, 2);
		if (!ends || (key != 'A' && key != 'B'))
			return true;
		recall(console, key);
	} else if (key == '\t') {
		complete_line(connection, cli);
		return true;
	} else if (key == DELETE || key == '\b') {
		console->length -= console->length > 0;
	} else if (key == CONTROL('U') || key == CONTROL('C')) {
		console->length = 0;
	} else if (key == CONTROL('D')) {
		connection->closing = !console->length;
	} else {
		return (unsigned char)key < ' ';
	}
	redraw(connection);
	return true;
}

/* The length of the telnet command at the start of the input; 0 if it is not all there yet. */
static size_t negotiate(struct perfmon_connection *connection, const unsigned char *bytes,
			size_t size)
{
	static const unsigned char end_mark[] = { IAC, SE };
	struct console *console = connection->state;

	if (size < 2 || bytes[1] != SB) {
		size_t length = size > 1 && bytes[1] >= WILL && bytes[1] <= DONT ? 3 : 2;

		return size >= length ? length : 0;
	}
	const unsigned char *end = memmem(bytes, size, end_mark, sizeof(end_mark));

	connection->closing = !end && size > LONGEST_NEGOTIATION;
	if (end && bytes[2] == TELOPT_TTYPE && console->style == PLAIN) {
		console->style = memmem(bytes, (size_t)(end - bytes), "vppctl", strlen("vppctl"))
					 ? ONE_SHOT
					 : TERMINAL;
		write_text(connection, console->style == TERMINAL ? "perfmon " PERFMON_VERSION
								    ". Type help, or quit.\n" PROMPT
								  : "");
	}
	return end ? (size_t)(end - bytes) + sizeof(end_mark) : 0;
}

/* Takes input up to the end of a line. Returns whether it got there. */
static bool take_input(struct perfmon_connection *connection, perfmon_cli_fn *cli)
{
	struct console *console = connection->state;
	struct perfmon_buffer *in = &connection->in;
	bool whole = false, completed = false;
	size_t at = 0;

	for (size_t step; at < in->length && !whole && !completed && !connection->closing &&
			  connection->out.length < PERFMON_OUTPUT_FILL;
	     at += step) {
		char byte = in->bytes[at];
		bool terminal = console->style == TERMINAL, after_return = console->after_return;

		step = (unsigned char)byte == IAC
			       ? negotiate(connection, (unsigned char *)in->bytes + at,
					   in->length - at)
			       : 1;
		if (!step)
			break;
		console->after_return = byte == '\r';
		if ((unsigned char)byte == IAC || !byte || (byte == '\n' && after_return))
			continue;
		whole = byte == '\n' || byte == '\r';
		completed = terminal && byte == '\t';
		if (whole || (terminal && edit(connection, cli, byte)))
			continue;
		console->too_long |= console->length == PERFMON_MAX_COMMAND_BYTES;
		if (!console->too_long)
			console->line[console->length++] = byte;
		perfmon_buffer_add(&connection->out, &byte, terminal);
	}
	perfmon_buffer_drop_front(in, at);
	write_text(connection, whole && console->style == TERMINAL ? "\n" : "");
	return whole;
}

static void greet(struct perfmon_connection *connection)
{
	struct console *console = connection->state;

	if (!console->started)
		connection->due = perfmon_seconds() + GREETING_DELAY;
	console->started = true;
	console->greeted =
		connection->in.length || connection->ended || perfmon_seconds() >= connection->due;
	if (console->greeted && !connection->in.length)
		perfmon_buffer_add(&connection->out, ask_terminal_type, sizeof(ask_terminal_type));
}

static enum perfmon_progress advance(struct perfmon_connection *connection, perfmon_cli_fn *cli,
				     bool may_work)
{
	struct console *console = connection->state;
	struct perfmon_error err;

	if (console->table.rest && !may_work)
		return PERFMON_READY;
	if (console->table.rest) {
		write_page(connection,
			   perfmon_table_next_page(&console->table, &err) ? &err : NULL);
		return PERFMON_WORKED;
	}
	if (!console->greeted)
		greet(connection);
	if (!console->greeted || (console->waiting && perfmon_seconds() < connection->due))
		return PERFMON_WAITING;
	if (console->waiting)
		finish_command(connection);
	console->waiting = false;
	connection->due = INFINITY;
	if (!connection->in.length && !connection->ended)
		return PERFMON_WAITING;
	if (!may_work)
		return PERFMON_READY;
	size_t before = connection->in.length;
	bool whole = take_input(connection, cli), stuck = connection->in.length == before;

	/* The last line of a pipe may lack its end. */
	if (whole || (stuck && connection->ended && console->length))
		run_line(connection, cli);
	else if (stuck)
		connection->closing |= connection->ended;
	return stuck && !connection->ended ? PERFMON_WAITING : PERFMON_WORKED;
}

static void close_console(struct perfmon_connection *connection)
{
	perfmon_table_free(&((struct console *)connection->state)->table);
}

const struct perfmon_protocol perfmon_cli_protocol = { "cli.sock", sizeof(struct console), advance,
						       NULL, close_console };
