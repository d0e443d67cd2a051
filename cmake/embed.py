#!/usr/bin/env python3
"""Put text files into C source. Usage: embed.py OUTPUT.c ARRAY_NAME FILE..."""

import json
import sys
from pathlib import Path

output, array, *files = sys.argv[1:]
rows = "".join(
    f"\t{{ {json.dumps(path.name)}, {json.dumps(path.read_text('ascii'))} }},\n"
    for path in map(Path, files)
)
Path(output).write_text(
    '#include "base/system.h"\n\n'
    f"const struct perfmon_embedded_file {array}[] = {{\n{rows}\t{{ 0 }},\n}};\n"
)
