"""Saves a picture in the workspace at full size, and reports a copy that is small enough for MCP clients."""

from __future__ import annotations

import io
import os
import time
from itertools import count
from typing import Any

from PIL import Image

from . import report

_FOLDER = "figures"
# Models scale anything larger down, and some clients refuse a reply of more than 1 MB, base64 included.
_LONGEST_SIDE = 1568
_BYTES_EACH = 350_000
_BYTES_TOGETHER = 700_000
_FEWEST_BYTES = 30_000
_MOST_PICTURES = 12

_workspace = os.environ.get("WORKSPACE", ".")
_sent: list[int] = []


def start_reply() -> None:
    _sent.clear()


def show_figure(figure: Any) -> None:
    png = io.BytesIO()
    # A layout engine has already made the labels fit, and cropping costs a second drawing.
    has_layout = getattr(figure, "get_layout_engine", lambda: None)() is not None
    figure.savefig(png, format="png", bbox_inches=None if has_layout else "tight")
    _show(png.getvalue())


def show_image(image: Image.Image) -> None:
    if image.width and image.height:
        if image.mode not in ("1", "L", "LA", "P", "RGB", "RGBA"):
            image = image.convert("RGBA" if "A" in image.mode else "RGB")
        _show(_encode(image, "PNG"))


def _show(png: bytes) -> None:
    if not report.is_owner():
        return
    room = min(_BYTES_EACH, _BYTES_TOGETHER - sum(_sent))
    data = _fit(png, room) if room >= _FEWEST_BYTES and len(_sent) < _MOST_PICTURES else b""
    _sent.append(len(data))
    report.send(report.PICTURE, _save(png).encode() + b"\0" + data)


def _save(png: bytes) -> str:
    """The path within the workspace, or nothing if it cannot be written."""
    stamp = time.strftime("%Y%m%d-%H%M%S")
    for number in count(len(_sent)):
        path = f"{_FOLDER}/{stamp}-{number}.png"
        try:
            os.makedirs(os.path.join(_workspace, _FOLDER), exist_ok=True)
        except OSError:
            break
        try:
            with open(os.path.join(_workspace, path), "xb") as file:
                file.write(png)
        except FileExistsError:
            continue
        except OSError:
            break
        return path
    return ""


def _fit(png: bytes, room: int) -> bytes:
    image: Image.Image = Image.open(io.BytesIO(png))
    if len(png) <= room and max(image.size) <= _LONGEST_SIDE:
        return png
    image = image.convert("RGBA")
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    data = _encode(image, "PNG")
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    while len(data) > room:
        data = _encode(image, "JPEG")
        image.thumbnail((max(image.size) * 3 // 4 + 1,) * 2)
    return data


def _encode(image: Image.Image, kind: str) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, quality=85)
    return buffer.getvalue()
