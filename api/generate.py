#!/usr/bin/env python3
"""Turn .api files into their JSON and their C side, so that the three cannot drift apart.

It reads the part of VPP's API language that our files use. Usage: generate.py OUT_DIR FILE.api...
"""

import json
import os
import re
import sys
import zlib
from dataclasses import dataclass, field
from pathlib import Path

SCALARS = {
    "bool": "uint8_t",
    "u8": "uint8_t",
    "u16": "uint16_t",
    "u32": "uint32_t",
    "u64": "uint64_t",
    "i32": "int32_t",
    "f64": "double",
}
NOTICE = "/* Generated from the .api files by api/generate.py. */\n"


@dataclass
class Field:
    type: str
    name: str
    size: str | None  # a number, a count field's name, "" for [], or None for no brackets

    @property
    def length(self) -> int:
        return int(self.size) if self.size and self.size.isdigit() else 0

    @property
    def count_field(self) -> str | None:
        return self.size if self.size and not self.length else None

    def as_json(self) -> list[str | int]:
        if self.size is None:
            return [self.type, self.name]
        counted: list[str | int] = [self.count_field] if self.count_field else []
        return [self.type, self.name, self.length, *counted]

    def as_checksummed(self) -> list[str | int | None]:
        if self.size is None:
            return [self.type, self.name]
        return [self.type, self.name, self.length, self.count_field]


@dataclass
class Api:
    name: str
    version: str
    enums: dict[str, list[tuple[str, int]]] = field(default_factory=dict)
    types: dict[str, list[Field]] = field(default_factory=dict)
    messages: dict[str, list[Field]] = field(default_factory=dict)
    services: dict[str, dict[str, object]] = field(default_factory=dict)


def user_type(type_name: str) -> str:
    return type_name.removeprefix("vl_api_").removesuffix("_t")


def parse_fields(body: str) -> list[Field]:
    fields = []
    for declaration in filter(str.strip, body.split(";")):
        match = re.fullmatch(r"\s*(\w+)\s+(\w+)(?:\[(\w*)\])?\s*", declaration)
        if not match:
            sys.exit(f"cannot read the field '{declaration.strip()}'")
        fields.append(Field(match[1], match[2], match[3]))
    return fields


def parse_services(api: Api, text: str) -> None:
    for request, reply, kind, other in re.findall(r"rpc (\w+) returns (\w+) (\w+) (\w+);", text):
        extra = {"events": [other]} if kind == "events" else {"stream": True, "stream_msg": other}
        api.services[request] = {"reply": reply, **extra}
    for name in api.messages:
        details = name.removesuffix("_dump") + "_details"
        if name.endswith("_dump"):
            api.services[name] = {"reply": details, "stream": True}
        elif name + "_reply" in api.messages:
            api.services.setdefault(name, {"reply": name + "_reply"})


def parse(path: Path) -> Api:
    text = re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.S)
    api = Api(path.stem, re.findall(r'option version = "(.*)";', text)[0])
    for kind, name, body in re.findall(r"(enum|typedef|define) (\w+)[^{]*\{(.*?)\};", text, re.S):
        if kind == "enum":
            api.enums[name] = [(k, int(v)) for k, v in re.findall(r"(\w+) = (\d+)", body)]
        else:
            (api.types if kind == "typedef" else api.messages)[name] = parse_fields(body)
    parse_services(api, text)
    return api


def checksum(api: Api, fields: list[Field], crc: int = 0) -> int:
    """The same number as VPP's own generator gives, since clients look messages up by it."""
    crc = zlib.crc32(str([each.as_checksummed() for each in fields]).encode(), crc)
    for name in (user_type(each.type) for each in fields):
        if name in api.enums:
            crc = zlib.crc32(str([list(pair) for pair in api.enums[name]]).encode(), crc)
        elif name in api.types:
            crc = checksum(api, api.types[name], crc)
    return crc


def as_json(api: Api) -> dict[str, object]:
    def message(name: str, fields: list[Field]) -> list[object]:
        about = {"crc": f"0x{checksum(api, fields):08x}", "options": {}}
        return [name, ["u16", "_vl_msg_id"], *(each.as_json() for each in fields), about]

    return {
        "module": api.name,
        "types": [[name, *(f.as_json() for f in fields)] for name, fields in api.types.items()],
        "messages": [message(name, fields) for name, fields in api.messages.items()],
        "enums": [[name, *values, {"enumtype": "u8"}] for name, values in api.enums.items()],
        "services": api.services,
        "options": {"version": api.version},
        "vl_api_version": f"0x{zlib.crc32(repr(api).encode()):08x}",
        "aliases": {},
        **{key: [] for key in ("unions", "enumflags", "imports", "counters", "paths")},
    }


def c_name(name: str) -> str:
    return "perfmon_msg_" + name.removeprefix("perfmon_")


def c_type(api: Api, each: Field) -> str:
    if user_type(each.type) in api.types:
        return "struct " + c_name(user_type(each.type))
    return "char" if each.type == "string" else SCALARS.get(each.type, "uint8_t")


def c_struct(api: Api, name: str, fields: list[Field]) -> str:
    lines = [f"struct {c_name(name)} {{"]
    for each in fields:
        if each.size == "":
            lines.append(f"\tuint32_t {each.name}_length;")
        brackets = "" if each.size is None else f"[{each.length or ''}]"
        lines.append(f"\t{c_type(api, each)} {each.name}{brackets};")
    return "\n".join([*lines, "} __attribute__((packed));\n"])


def c_header(apis: list[Api]) -> str:
    parts = [
        NOTICE
        + "/* The structs are the wire's bytes: integers big-endian, doubles little-endian. */",
        "#ifndef PERFMON_MESSAGES_H\n#define PERFMON_MESSAGES_H\n\n#include <stdint.h>\n",
        "enum perfmon_message {",
        *(f"\t{c_name(name).upper()}," for api in apis for name in api.messages),
        "\tPERFMON_MESSAGES,",
        f"\tPERFMON_FIRST_OWN_MESSAGE = {len(apis[0].messages)}\n}};\n",
    ]
    for api in apis:
        for name, values in api.enums.items():
            if name.startswith("perfmon_"):
                parts.append("enum { " + ", ".join(f"{k} = {v}" for k, v in values) + " };\n")
        parts += [c_struct(api, name, fields) for name, fields in api.types.items()]
        for name, fields in api.messages.items():
            parts.append(c_struct(api, name, [Field("u16", "id", None), *fields]))
    return "\n".join([*parts, "#endif\n"])


def c_field(api: Api, message: str, each: Field) -> str:
    name, kind, size, choices = each.name, "NUMBER", f"sizeof({c_type(api, each)})", "NULL"
    if each.count_field:
        kind = "ARRAY"
    elif each.type == "string":
        kind, size = ("TEXT", str(each.length)) if each.length else ("LONG_TEXT", "1")
    elif each.type == "f64":
        kind = "REAL"
    elif user_type(each.type) in api.enums:
        keys = [key for key, _ in api.enums[user_type(each.type)]]
        words = (key[len(os.path.commonprefix(keys)) :].lower().replace("_", "-") for key in keys)
        kind, choices = (
            "CHOICE",
            "(const char *const[]){ " + json.dumps(list(words))[1:-1] + ", 0 }",
        )
    offset = f"offsetof(struct {c_name(message)}, {name})"
    return f'\t\t{{ "{name}", PERFMON_FIELD_{kind}, {offset}, {size}, {choices} }},'


def c_source(apis: list[Api]) -> str:
    parts = [NOTICE + '#include "api/wire.h"\n']
    parts.append("const struct perfmon_message_shape perfmon_messages[PERFMON_MESSAGES] = {")
    for api in apis:
        for name, fields in api.messages.items():
            parts.append(
                f'\t{{ "{name}_{checksum(api, fields):08x}", sizeof(struct {c_name(name)}),'
            )
            parts.append(f"\t  {len(fields)}, (const struct perfmon_field[]){{")
            parts += [c_field(api, name, each) for each in fields]
            parts.append("\t} },")
    documents = json.dumps([as_json(api) for api in apis])
    parts.append(f"}};\n\nconst char perfmon_api_json[] = {json.dumps(documents)};\n")
    own = json.dumps(as_json(apis[-1]))
    parts.append(f"const char perfmon_own_api_json[] = {json.dumps(own)};\n")
    return "\n".join(parts)


def main() -> None:
    out = Path(sys.argv[1])
    apis = [parse(Path(path)) for path in sys.argv[2:]]
    (out / "include/perfmon").mkdir(parents=True, exist_ok=True)
    (out / "include/perfmon/messages.h").write_text(c_header(apis))
    (out / "messages.c").write_text(c_source(apis))
    for api in apis:
        (out / f"{api.name}.api.json").write_text(json.dumps(as_json(api), indent=1) + "\n")


if __name__ == "__main__":
    main()
