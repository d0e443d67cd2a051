#!/usr/bin/env python3
"""Measure for a second with VPP's own Python client. Usage: client.py API_SOCKET [BUNDLE]"""

import sys

from vpp_papi import VPPApiClient


def main(socket: str, bundle: str = "clocks") -> None:
    client = VPPApiClient(server_address=socket, bootstrapapi=True)
    client.connect("example")
    reply = client.api.perfmon_start(bundle=bundle, duration=1, wait=True)
    if reply.retval:
        sys.exit(reply.error)
    for row in client.api.perfmon_stats_dump():
        print(
            row.thread,
            row.node,
            {v.key: round(v.value, 2) for v in row.values if v.valid and v.kind},
        )
    client.disconnect()


if __name__ == "__main__":
    main(*sys.argv[1:])
