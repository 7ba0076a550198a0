"""shuffle.py SEED COUNT [links] does random file operations in the current folder.

It chooses by what it finds, so equal trees get equal operations, and it prints
each outcome, so that a call which fails in only one of them shows.

A staged run parts a hard link of the host's that it writes, and a direct run does not.
So links stay in the folder "pairs", out of the other operations' way, unless "links" is given.
"""
import os
import random
import struct
import sys

rng = random.Random(sys.argv[1])
NAMES = ["a", "b", "c", "d e", "\udcff", "-x", "new\nline"]


def walk():
    return [entry for entry in os.walk(".") if entry[0] != "./pairs"]


def folders():
    return sorted(top for top, _, _ in walk())


def anywhere():
    return os.path.join(rng.choice(folders()), rng.choice(NAMES))


def existing():
    paths = sorted(os.path.join(top, name) for top, dirs, files in walk() for name in dirs + files if name != "pairs")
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


def write_sparse(path):
    """The holes are large, since an overlay copies a file in pieces of 1 MiB."""
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644)
    os.pwrite(fd, b"data", rng.randrange(16 << 20))
    os.ftruncate(fd, rng.choice([12 << 20, 16 << 20]))
    os.close(fd)


def set_acl(path):
    """The ACL names this user, the only one whom a sandbox maps."""
    owner, user, group, mask, other, nobody = 1, 2, 4, 16, 32, 0xFFFFFFFF
    entries = [(owner, 7, nobody), (user, rng.randrange(8), os.getuid()), (group, 0, nobody), (mask, 7, nobody), (other, 0, nobody)]
    value = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    os.setxattr(path, rng.choice(ACLS), value, follow_symlinks=False)


def remove_attribute(path):
    names = sorted(set(os.listxattr(path, follow_symlinks=False)) & set(ATTRIBUTES + ACLS))
    os.removexattr(path, rng.choice(names or ATTRIBUTES), follow_symlinks=False)


def make_pair():
    os.makedirs("pairs", exist_ok=True)
    first = "pairs/%d" % rng.randrange(10**9)
    write(first, os.O_EXCL)
    os.link(first, first + "b")
    write(first + "b", os.O_APPEND)


def unlink_of_pair():
    os.unlink("pairs/" + rng.choice(sorted(os.listdir("pairs")) or ["a"]))


ACLS = ["system.posix_acl_access", "system.posix_acl_default"]
ATTRIBUTES = ["user.k", "user.other"]

OPERATIONS = [
    lambda: write(anywhere(), os.O_TRUNC),
    lambda: write(anywhere(), os.O_TRUNC),
    lambda: write(existing(), os.O_APPEND),
    lambda: os.mkdir(anywhere()),
    lambda: os.mkdir(anywhere()),
    lambda: os.symlink(rng.choice(["a", ".", "/etc", "nowhere"]), anywhere()),  # one to ".." could lead home, and be quarantined
    lambda: os.mkfifo(anywhere()),
    lambda: os.rename(existing(), anywhere()),
    lambda: os.rename(existing(), anywhere()),
    lambda: remove(existing()),
    lambda: remake(existing()),
    lambda: chmod(existing()),
    lambda: os.utime(existing(), (1, rng.randrange(10**9)), follow_symlinks=False),
    lambda: write_sparse(rng.choice([anywhere, existing])()),
    lambda: set_acl(existing()),
    lambda: os.setxattr(existing(), rng.choice(ATTRIBUTES), rng.randbytes(rng.randrange(4)), follow_symlinks=False),
    lambda: remove_attribute(existing()),
    make_pair,
    unlink_of_pair,
]
if "links" in sys.argv[3:]:
    OPERATIONS += 2 * [lambda: os.link(existing(), anywhere(), follow_symlinks=False)]

for _ in range(int(sys.argv[2])):
    which = rng.randrange(len(OPERATIONS))
    try:
        OPERATIONS[which]()
        print(which, "ok")
    except OSError as error:
        print(which, error.errno)
