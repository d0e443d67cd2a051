/* The command table in VPP's own CLI. */
#include "cli/words.h"
#include "hosts/vpp/host.h"

struct typed {
	char *line;
	struct perfmon_buffer output;
	struct perfmon_error err;
	int rc;
};

static void run_line(void *argument)
{
	struct typed *typed = argument;
	struct perfmon_table table;

	typed->rc = perfmon_cli_run(typed->line, NULL, &table, &typed->err);
	if (!typed->rc)
		typed->rc = perfmon_table_format_all(&typed->output, &table, &typed->err);
	perfmon_table_free(&table);
}

static clib_error_t *run_command(vlib_main_t *vm, unformat_input_t *input,
				 vlib_cli_command_t *command)
{
	struct typed typed = { 0 };
	u8 *rest = NULL;

	unformat_user(input, unformat_line, &rest);
	u8 *line = format(NULL, "%v %v%c", command->path, rest, 0);

	typed.line = (char *)line;
	perfmon_vpp_run(run_line, &typed);
	if (!typed.rc && typed.output.length)
		vlib_cli_output(vm, "%s", perfmon_buffer_text(&typed.output));
	perfmon_buffer_free(&typed.output);
	vec_free(line);
	vec_free(rest);
	return typed.rc ? clib_error_return(0, "%s", typed.err.text) : NULL;
}

clib_error_t *perfmon_vpp_register_commands(vlib_main_t *vm)
{
	clib_error_t *error = NULL;

	for (const struct perfmon_command *command = perfmon_commands;
	     command < perfmon_commands + PERFMON_COMMANDS && !error; command++)
		if (command->words)
			error = vlib_cli_register(
				vm, &(vlib_cli_command_t){ .path = (char *)command->words,
							   .short_help = (char *)command->help,
							   .function = run_command,
							   .is_mp_safe = 1 });
	return error;
}
