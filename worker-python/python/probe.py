"""Describes the interpreter as NUL-separated `key=value` pairs.

Run with `-I -S`, so that no `.pth` file or `sitecustomize` is executed. Any Python 3 can say its version.
"""

import os
import site
import sys


def say(key: str, value: str) -> None:
    sys.stdout.buffer.write(key.encode() + b"=" + os.fsencode(value) + b"\0")


def lines(path: str) -> "list[str]":
    try:
        with open(path, encoding="utf-8", errors="surrogateescape") as file:
            return [line.strip() for line in file]
    except OSError:
        return []


def describe_site(prefixes: "list[str]") -> None:
    for folder in filter(os.path.isdir, site.getsitepackages(prefixes)):
        say("search", folder)
        for name in os.listdir(folder):
            for line in lines(os.path.join(folder, name)) if name.endswith(".pth") else []:
                if line and not line.startswith(("#", "import ", "import\t")):
                    say("search", os.path.normpath(os.path.join(folder, line)))


def main() -> None:
    say("implementation", sys.implementation.name)
    say("version", ".".join(map(str, sys.version_info[:3])))
    say("executable", sys.executable)
    prefixes = [sys.base_prefix, sys.base_exec_prefix]
    for prefix in prefixes:
        say("prefix", prefix)
    venv = os.path.dirname(os.path.dirname(sys.executable))
    settings = lines(os.path.join(venv, "pyvenv.cfg"))
    if settings:
        say("venv", venv)
        shares = "include-system-site-packages=true" in (line.replace(" ", "").lower() for line in settings)
        prefixes = [venv, *prefixes] if shares else [venv]
        sys.prefix = venv  # Debian's `site` looks at it.
    describe_site(prefixes)
    try:
        import ctypes

        ctypes.PyDLL(None)
        say("ctypes", "yes")
    except (ImportError, OSError):
        pass
    for line in lines("/proc/self/maps"):
        if ".so" in line and "/" in line:
            say("library", line[line.index("/") :])


main()
