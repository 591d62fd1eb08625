"""Applies the same random operations to the project and to a plain copy, and fails where the two differ."""

import os
import random
import shutil
import stat
import sys

ROOTS = [os.environ["PROJECT"], os.environ["WORKSPACE"] + "/plain"]
NAMES = ["a", "b", "c", "d d"]


def snapshot():
    found = {}
    for folder, folders, files in os.walk("."):
        for path in (os.path.join(folder, name) for name in folders + files):
            mode = os.lstat(path).st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else stat.S_ISREG(mode) and read(path)
            found[path] = (oct(mode), content)
    return found


def read(path):
    with open(path, "rb") as file:
        return file.read()


def write(path, how, text):
    with open(path, how) as file:
        file.write(text)


def rewrite(path):
    write(path + "~", "wb", read(path))
    os.chmod(path + "~", stat.S_IMODE(os.stat(path).st_mode))
    os.replace(path + "~", path)


def recreate(path):
    shutil.rmtree(path)
    os.mkdir(path)


def choose(dice, present):
    def anywhere():
        return "/".join(dice.choices(NAMES, k=dice.randint(1, 3)))

    def fresh():
        return os.path.dirname(dice.choice(present)) + "/" + dice.choice(NAMES) if present else anywhere()

    old = dice.choice(present) if present else anywhere()
    new, other = dice.choice([anywhere, fresh])(), anywhere()
    text = "".join(f"{dice.randrange(5)}\n" for _ in range(dice.randrange(12)))
    return dice.choice(
        [
            f"write({new!r}, 'w', {text!r})",
            f"write({old!r}, 'w', {text!r})",
            f"write({old!r}, 'a', {text!r})",
            f"write({old + '/' + dice.choice(NAMES)!r}, 'wb', b'\\0' + {text!r}.encode())",
            f"os.makedirs({new!r})",
            f"os.rename({old!r}, {new!r})",
            f"os.rename({old!r}, {fresh()!r})",
            f"os.remove({old!r})",
            f"shutil.rmtree({old!r})",
            f"shutil.copytree({old!r}, {other!r}, symlinks=True) and None",
            f"recreate({old!r})",
            f"rewrite({old!r})",
            f"os.symlink({other!r}, {new!r})",
            f"os.chmod({old!r}, {dice.choice([0o700, 0o750, 0o755])})",
            f"os.utime({old!r})",
            f"os.truncate({old!r}, 2)",
        ]
    )


def in_both(expression):
    results = []
    for root in ROOTS:
        os.chdir(root)
        try:
            results.append(eval(expression))
        except OSError as error:
            results.append(error.errno)
    assert results[0] == results[1], f"{expression}\nproject: {results[0]}\nplain:   {results[1]}"
    return results[0]


def main(seed, count):
    dice = random.Random(seed)
    present = in_both("snapshot()")
    for _ in range(count):
        operation = choose(dice, sorted(present))
        print(operation, "->", in_both(operation))
        present = in_both("snapshot()")


main(*map(int, sys.argv[1:]))
