"""Access lists, which Windows has in place of modes. They are read and written in its text form, SDDL."""

import ctypes
import re
import sys
from ctypes import byref, wintypes
from functools import cache

assert sys.platform == "win32"

import msvcrt

_security = ctypes.WinDLL("advapi32", use_last_error=True)
_kernel = ctypes.WinDLL("kernel32")
_DACL, _REVISION, _TOKEN_USER = 4, 1, 1
_THIS_PROCESS, _TOKEN_QUERY = wintypes.HANDLE(-1), 8
_LARGEST_LIST = 1 << 16
# Like root elsewhere, the system and the administrators can read anything anyway. The last two mean the owner.
_TRUSTED = {"SY", "BA", "LA", "OW", "CO"}


@cache
def user_id() -> str:
    """This user's security identifier, such as S-1-5-21-…-1001."""
    token, user, text = wintypes.HANDLE(), ctypes.create_string_buffer(256), wintypes.LPWSTR()
    _require(_security.OpenProcessToken(_THIS_PROCESS, _TOKEN_QUERY, byref(token)))
    _require(_security.GetTokenInformation(token, _TOKEN_USER, user, len(user), byref(wintypes.DWORD())))
    _kernel.CloseHandle(token)
    _require(_security.ConvertSidToStringSidW(wintypes.LPVOID.from_buffer(user), byref(text)))
    return str(text.value)


def is_private(file: str | int) -> bool:
    """Of a path or a descriptor. A disk without access lists, such as a FAT one, has no private file."""
    found, text = ctypes.create_string_buffer(_LARGEST_LIST), wintypes.LPWSTR()
    room = (_DACL, found, len(found), byref(wintypes.DWORD()))
    if isinstance(file, int):
        is_read = _security.GetKernelObjectSecurity(wintypes.HANDLE(msvcrt.get_osfhandle(file)), *room)
    else:
        is_read = _security.GetFileSecurityW(str(file), *room)
    as_text = _security.ConvertSecurityDescriptorToStringSecurityDescriptorW
    if not (is_read and as_text(found, _REVISION, _DACL, byref(text), None)):
        return False
    let_in = set(re.findall(r"\([XOZ]?A;(?:[^;]*;){4}([^;)]+)", text.value or ""))
    _kernel.LocalFree(text)
    return bool(let_in) and let_in <= _TRUSTED | {user_id()}


def make_private(path: str) -> None:
    """The list is protected from its folder's (P), and what is made in a folder inherits it (OICI)."""
    wanted, text = wintypes.LPVOID(), f"D:P(A;OICI;FA;;;{user_id()})(A;OICI;FA;;;SY)"
    _require(_security.ConvertStringSecurityDescriptorToSecurityDescriptorW(text, _REVISION, byref(wanted), None))
    try:
        _require(_security.SetFileSecurityW(str(path), _DACL, wanted), path)
    finally:
        _kernel.LocalFree(wanted)


def _require(succeeded: int, path: str | None = None) -> None:
    if not succeeded:
        error = ctypes.WinError(ctypes.get_last_error())
        raise OSError(error.errno, f"cannot be made private: {error.strerror}", path)
