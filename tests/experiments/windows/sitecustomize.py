"""On PYTHONPATH, this takes from every Python process what Windows or macOS lacks."""

import concurrent.futures.thread  # noqa: F401
import os
import re
import select
import selectors  # noqa: F401
import signal
import socket
import stat
import subprocess
import sys
import warnings

import filelock  # noqa: F401  Both have code of their own for each system, chosen as they load.
import psutil

DEVICES = r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?"
UNUSABLE_NAME = re.compile(rf'{DEVICES}|.*[<>:"|?*\\].*|.*[^.][. ]', re.IGNORECASE)
LACKING = {
    os: "sched_getaffinity sched_setaffinity sched_yield killpg setsid setpgid getuid mkfifo",
    select: "poll epoll",
    signal: "SIGHUP SIGKILL SIGPIPE SIGALRM pthread_sigmask",
    socket: "AF_UNIX",
    psutil.Process: "rlimit cpu_affinity",
}


class Popen(subprocess.Popen):
    def __init__(self, *args, process_group=None, **options):  # which Windows ignores
        assert not any(map(options.get, ("pass_fds", "start_new_session", "preexec_fn")))
        super().__init__(*args, **options)

    def kill(self):
        self.send_signal(9)

    terminate = kill


def select_sockets(readers, *rest, select=select.select):
    numbers = (file if isinstance(file, int) else file.fileno() for file in readers)
    assert all(stat.S_ISSOCK(os.fstat(number).st_mode) for number in numbers)
    return select(readers, *rest)


def audit(event, arguments):
    if event in ("open", "os.mkdir", "os.scandir") and not isinstance(arguments[0], int | None):
        path = os.fsdecode(arguments[0])
        if UNUSABLE_NAME.fullmatch(os.path.split(path)[1]):
            raise OSError(22, "Invalid argument", path)
        in_psutil = "psutil" in sys._getframe(1).f_code.co_filename
        if path.startswith(("/proc", "/sys", "/dev/shm")) and not in_psutil:
            raise FileNotFoundError(2, "No such file or directory", path)


for owner, names in LACKING.items():
    for name in names.split():
        delattr(owner, name)
sys.modules.update(fcntl=None, resource=None)
subprocess.Popen, select.select, os.getppid = Popen, select_sockets, os.getppid().__int__
sys.addaudithook(audit)
warnings.simplefilter("ignore", EncodingWarning)  # PYTHONWARNDEFAULTENCODING turns them on
warnings.filterwarnings("error", category=EncodingWarning, module="coterie")
