"""shuffle.py SEED COUNT does random file operations in the current folder.

It chooses by what it finds, so equal trees get equal operations, and it prints
each outcome, so that a call which fails in only one of them shows.
"""
import os
import random
import sys

rng = random.Random(sys.argv[1])
NAMES = ["a", "b", "c", "d e", "\udcff", "-x", "new\nline"]


def folders():
    return sorted(top for top, _, _ in os.walk("."))


def anywhere():
    return os.path.join(rng.choice(folders()), rng.choice(NAMES))


def existing():
    paths = sorted(os.path.join(top, name) for top, dirs, files in os.walk(".") for name in dirs + files)
    return rng.choice(paths) if paths else "a"


def write(path, mode):
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK | mode, 0o644)
    os.write(fd, rng.choice([b"", b"line\n" * rng.randrange(9), b"no newline", b"\0\1" + rng.randbytes(200)]))
    os.close(fd)


def remove(path):
    if os.path.islink(path) or not os.path.isdir(path):
        return os.unlink(path)
    for name in sorted(os.listdir(path)):  # in order, since it may fail half way
        remove(os.path.join(path, name))
    os.rmdir(path)


def remake(path):
    remove(path)
    rng.choice([os.mkdir, lambda p: write(p, 0), lambda p: os.symlink("a", p)])(path)


def chmod(path):
    if not os.path.islink(path):
        os.chmod(path, rng.choice([0o700, 0o755, 0o555] if os.path.isdir(path) else [0o600, 0o755, 0o444, 0]))


OPERATIONS = [
    lambda: write(anywhere(), os.O_TRUNC),
    lambda: write(anywhere(), os.O_TRUNC),
    lambda: write(existing(), os.O_APPEND),
    lambda: os.mkdir(anywhere()),
    lambda: os.mkdir(anywhere()),
    lambda: os.symlink(rng.choice(["a", "..", "/etc", "nowhere"]), anywhere()),
    lambda: os.mkfifo(anywhere()),
    lambda: os.rename(existing(), anywhere()),
    lambda: os.rename(existing(), anywhere()),
    lambda: remove(existing()),
    lambda: remake(existing()),
    lambda: chmod(existing()),
    lambda: os.utime(existing(), (1, rng.randrange(10**9)), follow_symlinks=False),
]

for _ in range(int(sys.argv[2])):
    which = rng.randrange(len(OPERATIONS))
    try:
        OPERATIONS[which]()
        print(which, "ok")
    except OSError as error:
        print(which, error.errno)
