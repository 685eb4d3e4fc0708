"""Talks to drivers/speculation_driver.c, or another that takes a line of JSON and gives one."""

import subprocess
from contextlib import contextmanager
from dataclasses import replace

OFF, NGRAM, DRAFT = 1, 2, 3


@contextmanager
def driving(ingot, pack, *arguments, driver="speculation_driver"):
    from check_drafter import driver_of

    program = replace(ingot, name=driver)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        program.validated() as (env, _),
        subprocess.Popen([program.path, pack, *arguments], env=env, **pipes) as process,
    ):
        yield driver_of(process)
    assert process.returncode == 0
