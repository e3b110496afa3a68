"""Test hosts: network namespaces of this machine, with no route beyond each other."""

import functools
import os
import subprocess
from contextlib import ExitStack, contextmanager

INTERFACE = "eth0"


def address(host):
    return f"10.77.0.{host + 1}"


@functools.cache
def permitted():
    try:
        with hosts(1):
            return True
    except (OSError, subprocess.CalledProcessError):
        return False


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True, capture_output=True)


@contextmanager
def hosts(count):
    """Yields, for each of one or two hosts, the words that run a command there."""
    names = [f"regloo-{os.getpid()}-{host}" for host in range(count)]
    with ExitStack() as made:
        for name in names:
            ip("netns", "add", name)
            made.callback(ip, "netns", "delete", name)
            ip("-n", name, "link", "set", "lo", "up")
        if count == 2:
            other_end = ["peer", "name", INTERFACE, "netns", names[1]]
            ip("-n", names[0], "link", "add", INTERFACE, "type", "veth", *other_end)
            for host, name in enumerate(names):
                ip("-n", name, "address", "add", f"{address(host)}/24", "dev", INTERFACE)
                ip("-n", name, "link", "set", INTERFACE, "up")
        yield [["ip", "netns", "exec", name] for name in names]
