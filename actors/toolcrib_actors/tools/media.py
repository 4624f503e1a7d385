"""Images from tools. One that the API refused would fail every later request too."""

import base64
import re
import struct

from toolcrib_actors.log.events import Json

MAX_IMAGE_CHARS = 5_000_000
MAX_IMAGE_SIDE = 8_000

_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def image_block(data: object) -> Json | str:
    """An image block, typed by its bytes and not by its label, or why there can't be one."""
    if not isinstance(data, str):
        return "it has no data"
    if len(data) > MAX_IMAGE_CHARS:
        return f"it is larger than {MAX_IMAGE_CHARS // 1_000_000} MB in base64"
    try:
        bare = "".join(re.sub(r"^data:[^,]*,", "", data).split())
        image = base64.b64decode(bare, validate=True)
    except ValueError:
        return "it is not valid base64"
    try:
        kind, width, height = _measure(image)
    except (ValueError, struct.error):
        return "it is not a PNG, JPEG, GIF or WebP image"
    if not (0 < width <= MAX_IMAGE_SIDE and 0 < height <= MAX_IMAGE_SIDE):
        return f"it is {width}x{height} pixels, and a side may have 1 to {MAX_IMAGE_SIDE}"
    encoded = base64.b64encode(image).decode()
    source = {"type": "base64", "media_type": f"image/{kind}", "data": encoded}
    return {"type": "image", "source": source}


def _measure(image: bytes) -> tuple[str, int, int]:
    if image.startswith(b"\x89PNG\r\n\x1a\n"):
        width, height = struct.unpack_from(">II", image, 16)
        return "png", width, height
    if image.startswith((b"GIF87a", b"GIF89a")):
        width, height = struct.unpack_from("<HH", image, 6)
        return "gif", width, height
    if image.startswith(b"\xff\xd8\xff"):
        return "jpeg", *_jpeg_size(image)
    if image.startswith(b"RIFF") and image[8:12] == b"WEBP":
        return "webp", *_webp_size(image)
    raise ValueError


def _jpeg_size(image: bytes) -> tuple[int, int]:
    at = 2
    for _ in range(1_000):
        marker, length = struct.unpack_from(">xBH", image, at)
        if marker in _JPEG_FRAMES:
            height, width = struct.unpack_from(">HH", image, at + 5)
            return width, height
        at += 1 if marker == 0xFF else 2 + length
    raise ValueError


def _webp_size(image: bytes) -> tuple[int, int]:
    match image[12:16]:
        case b"VP8 ":
            width, height = struct.unpack_from("<HH", image, 26)
            return width & 0x3FFF, height & 0x3FFF
        case b"VP8L":
            (bits,) = struct.unpack_from("<I", image, 21)
            return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
        case b"VP8X":
            sides = struct.unpack_from("3s3s", image, 24)
            width, height = (int.from_bytes(side, "little") + 1 for side in sides)
            return width, height
    raise ValueError
