"""VPP's socket protocol by hand, for sending what no real client would."""

import socket
import struct


def frame(payload, length=None):
    return struct.pack(">8xI4x", len(payload) if length is None else length) + payload


class Raw:
    def __init__(self, dataplane, handshake=True):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(20)
        self.socket.connect(str(dataplane.run_dir / "api.sock"))
        self.file = self.socket.makefile("rb")
        if handshake:
            self.socket.sendall(frame(struct.pack(">HI64s", 15, 1, b"test")))
            self.table = list(struct.iter_unpack(">H64s", self.receive()[20:]))
            self.ids = {name.rstrip(b"\0")[:-9].decode(): number for number, name in self.table}

    def request(self, name, body=b"", context=7):
        return frame(struct.pack(">HII", self.ids[name], 0, context) + body)

    def send(self, name, body=b""):
        self.socket.sendall(self.request(name, body))

    def receive(self):
        """A message, or None once the connection is closed."""
        try:
            header = self.file.read(16)
        except ConnectionResetError:
            return None
        return self.file.read(struct.unpack(">8xI4x", header)[0]) if header else None

    def name_of(self, message):
        return next(
            name for name, number in self.ids.items() if message[:2] == struct.pack(">H", number)
        )

    def ping(self):
        self.send("control_ping")
        return self.name_of(self.receive())

    def cli(self, line):
        self.send("cli_inband", text(line.encode()))
        return self.receive()[14:].decode()

    def close(self):
        self.file.close()
        self.socket.close()


def text(value):
    return struct.pack(">I", len(value)) + value


DUMP_ALL = bytes(128 + 128 + 64 + 1)
