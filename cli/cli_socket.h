#pragma once

#include "api/server.h"

/* cli.sock: for VPP's vppctl, one-shot or interactive, and for plain socat or nc. */
extern const struct perfmon_protocol perfmon_cli_protocol;
