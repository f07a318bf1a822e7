"""Makes the same random calls in two directories, and insists on the same results."""

import hashlib
import mmap
import os
import random
import shutil
import stat

ROOTS = ["/twin", "/dev/shm/twin"]
shutil.copytree(*ROOTS)
os.umask(0)
held = {root: {} for root in ROOTS}
mapped = {root: {} for root in ROOTS}
dice = random.Random(18)
worked = set()


def describe(s):
    if stat.S_ISDIR(s.st_mode):
        return s.st_mode, s.st_uid, s.st_gid
    return s.st_mode, s.st_uid, s.st_gid, s.st_size, s.st_nlink


def digest(data):
    return len(data), hashlib.md5(data).hexdigest()


def reopen(c):
    fd = os.open(c.path, c.flags, c.mode)
    if c.slot in c.held:
        os.close(c.held[c.slot])
    c.held[c.slot] = fd


def remap(c):
    fd = c.held[c.slot]
    if stat.S_ISREG(os.fstat(fd).st_mode):
        c.mapped[c.slot] = mmap.mmap(fd, 0, access=c.access)


def through_mapping(c, use):
    m = c.mapped[c.slot]
    return use(m, slice(c.offset % len(m), min(c.offset % len(m) + 9000, len(m), m.size())))


def poke(m, where):
    m[where] = b"m" * len(m[where])


def overwrite(c):
    with open(c.path, "wb") as f:
        f.write(c.data)


def rename(c):
    """Leaves out where gVisor's tmpfs is unlike Linux: a move onto the same file, or onto an ancestor."""
    if os.path.lexists(c.other) and os.path.samestat(os.lstat(c.path), os.lstat(c.other)):
        return
    if not os.path.realpath(os.path.dirname(c.path)).startswith(os.path.realpath(c.other)):
        os.rename(c.path, c.other)


CALLS = [
    reopen,
    overwrite,
    remap,
    lambda c: through_mapping(c, poke),
    lambda c: through_mapping(c, lambda m, where: digest(m[where])),
    lambda c: os.mkdir(c.path, c.mode),
    lambda c: os.rmdir(c.path),
    lambda c: os.unlink(c.path),
    rename,
    lambda c: os.link(c.path, c.other, follow_symlinks=False),
    lambda c: os.symlink(c.target, c.path),
    lambda c: os.readlink(c.path),
    lambda c: os.chmod(c.path, c.mode),
    lambda c: os.chown(c.path, c.slot, 0),
    lambda c: os.truncate(c.path, c.offset),
    lambda c: sorted(os.listdir(c.path)),
    lambda c: describe(os.stat(c.path)),
    lambda c: os.path.samefile(c.path, c.other),
    lambda c: os.write(c.held[c.slot], c.data),
    lambda c: os.pwrite(c.held[c.slot], c.data, c.offset),
    lambda c: digest(os.pread(c.held[c.slot], 200_000, c.offset)),
    lambda c: os.ftruncate(c.held[c.slot], c.offset),
    lambda c: describe(os.fstat(c.held[c.slot])),
]


class Call:
    def __init__(self, root, seed):
        dice = random.Random(seed)

        def name():
            return "/".join(dice.choices("abcd", k=dice.choice([1, 1, 1, 2, 2, 3])))

        self.path, self.other, self.target = f"{root}/{name()}", f"{root}/{name()}", name()
        self.held, self.mapped, self.slot = held[root], mapped[root], dice.randrange(4)
        self.mode = dice.choice([0o755, 0o700, 0o644, 0o666])
        self.flags = dice.choice([os.O_RDONLY, os.O_WRONLY, os.O_RDWR, os.O_RDWR, os.O_RDWR])
        self.flags |= dice.choice([0, os.O_CREAT, os.O_CREAT, os.O_CREAT | os.O_EXCL, os.O_TRUNC, os.O_APPEND, os.O_NOFOLLOW])
        self.access = dice.choice([mmap.ACCESS_READ, mmap.ACCESS_WRITE, mmap.ACCESS_WRITE])
        self.offset = dice.choice([0, 5, 4096, 65530, dice.randrange(200_000)])
        self.data = dice.randbytes(dice.choice([1, 100, 4096, 70_000]))


def attempt(number, call):
    try:
        result = CALLS[number](call)
    except (OSError, KeyError, ValueError, TypeError) as error:
        return type(error), getattr(error, "errno", None)
    worked.add(number)
    return result


def play(count):
    for _ in range(count):
        number, seed = dice.randrange(len(CALLS)), dice.random()
        calls = [Call(root, seed) for root in ROOTS]
        ours, theirs = (attempt(number, call) for call in calls)
        assert ours == theirs, (number, calls[0].path, calls[0].other, calls[0].flags, ours, theirs)


def survey(root):
    found = {}
    for top, dirs, files in os.walk(root):
        for name in dirs + files:
            path = os.path.join(top, name)
            s = os.lstat(path)
            content = None
            if stat.S_ISREG(s.st_mode):
                with open(path, "rb") as f:
                    content = digest(f.read())
            found[path[len(root) :]] = describe(s), content
    return found


def compare():
    ours, theirs = (survey(root) for root in ROOTS)
    assert ours == theirs, ours.items() ^ theirs.items()
