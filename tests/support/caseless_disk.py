"""A FUSE file system like a Mac's disk: it keeps the spelling of each name, and ignores case and Unicode form.

Run it as `python caseless_disk.py BACKING MOUNT`. Linux can do this itself only in kernels built with Unicode support.
"""

import os
import sys
import unicodedata

import mfusepy

STAT_FIELDS = ("st_mode", "st_nlink", "st_size", "st_uid", "st_gid", "st_ino")


def folded(name):
    return unicodedata.normalize("NFD", name).casefold()


class CaselessDisk(mfusepy.Operations):
    use_ns = True

    def __init__(self, backing):
        self.backing = backing

    def real(self, path):
        found = self.backing
        for name in filter(None, path.split("/")):
            names = os.listdir(found) if os.path.isdir(found) else []
            found = os.path.join(found, next((each for each in names if folded(each) == folded(name)), name))
        return found

    def getattr(self, path, fh=None):
        info = os.lstat(self.real(path))
        times = {f"st_{name}time": getattr(info, f"st_{name}time_ns") for name in "amc"}
        return {name: getattr(info, name) for name in STAT_FIELDS} | times

    def readdir(self, path, fh):
        return [".", "..", *os.listdir(self.real(path))]

    def readlink(self, path):
        return os.readlink(self.real(path))

    def symlink(self, target, source):
        os.symlink(source, self.real(target))

    def mkdir(self, path, mode):
        os.mkdir(self.real(path), mode)

    def rmdir(self, path):
        os.rmdir(self.real(path))

    def unlink(self, path):
        os.unlink(self.real(path))

    def rename(self, old, new):
        os.rename(self.real(old), self.real(new))

    def chmod(self, path, mode):
        os.chmod(self.real(path), mode)

    def chown(self, path, uid, gid):
        os.chown(self.real(path), uid, gid)

    def create(self, path, mode, fi=None):
        return os.open(self.real(path), os.O_RDWR | os.O_CREAT, mode)

    def open(self, path, flags):
        return os.open(self.real(path), flags)

    def read(self, path, size, offset, fh):
        return os.pread(fh, size, offset)

    def write(self, path, data, offset, fh):
        return os.pwrite(fh, data, offset)

    def truncate(self, path, length, fh=None):
        os.truncate(self.real(path), length)

    def release(self, path, fh):
        os.close(fh)


if __name__ == "__main__":
    # The kernel must not remember one spelling of a file that has since been removed under another.
    uncached = dict.fromkeys(("entry_timeout", "attr_timeout", "negative_timeout"), 0)
    mfusepy.FUSE(CaselessDisk(sys.argv[1]), sys.argv[2], foreground=True, nothreads=True, **uncached)
