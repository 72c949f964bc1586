"""Amazon's binary event stream."""

import struct
import zlib

CONTENT_TYPE = "application/vnd.amazon.eventstream"
_STRING = 7


def frame(name, payload, message_type="event"):
    fields = {
        f":{message_type}-type": name,
        ":message-type": message_type,
        ":content-type": "application/json",
    }
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", _STRING, len(value)) + value.encode()
        for key, value in fields.items()
    )
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


def unframe(body):
    """The name and the payload of each message in `body`."""
    while body:
        length, headers_length = struct.unpack(">II", body[:8])
        headers, fields = body[12 : 12 + headers_length], {}
        while headers:
            key, headers = headers[1 : 1 + headers[0]], headers[1 + headers[0] :]
            end = 3 + struct.unpack(">H", headers[1:3])[0]
            fields[key.decode()], headers = headers[3:end].decode(), headers[end:]
        yield fields[f":{fields[':message-type']}-type"], body[12 + headers_length : length - 4]
        body = body[length:]
