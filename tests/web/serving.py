"""Starts `treadle dashboard`, and asks it for pages as a script would."""

import re

import httpx2

from tests.support import wait_for


class Served:
    def __init__(self, treadle, *args, env=None):
        self.command = treadle.start("dashboard", "--port", 0, *args, env=env)
        wait_for(lambda: "\n" in self.command.out or self.command.process.poll() is not None)
        assert self.command.out, self.command.finish().err
        self.printed = re.search(r"http://\S+", self.command.out)[0]
        self.url, _, self.token = self.printed.partition("/?token=")
        self.bearer = {"Authorization": f"Bearer {self.token}"}

    def ask(self, method, path, **options):
        with httpx2.Client(trust_env=False, verify=False, timeout=60) as client:
            return client.request(method, self.url + path, **options)
