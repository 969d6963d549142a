#!/usr/bin/env python3
"""Races this collector against .NET's workstation and server collectors, all with default settings.

Each figure is the median of the rounds. Each ratio is to the better of the two for that figure. The exit status says
whether all bounds hold.
"""

import argparse
import os
import statistics
import struct
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import sdk
from sdk import Command, Settings

WORKLOADS = ["trees", "splay", "lru", "list"]
TIMER_FILE = sdk.WORK / "pauses"


class Figures(NamedTuple):
    seconds: float
    # For Kestrel, the 99th percentile of latency.
    longest_pause: float
    peak_memory: float


BOUNDS = Figures(1.2, 0.25, 1.5)
MEAN_TIME_BOUND = 1.0


def collectors() -> dict[str, Settings]:
    timer = sdk.WORK / "timer.so"
    sdk.run(["cc", "-O2", "-Wall", "-Werror", "-shared", "-fPIC", "-o", timer, sdk.PACKAGE / "programs/timer.c"], {})
    # It is built from the same source as the collector within the runtime.
    theirs = sdk.only("shared/Microsoft.NETCore.App/*/libclrgcexp.so")
    timed: Settings = {"DOTNET_GCPath": timer, "TIMER_FILE": TIMER_FILE}
    return {
        "workstation": {**timed, "TIMER_COLLECTOR": theirs, "DOTNET_gcServer": "0"},
        "server": {**timed, "TIMER_COLLECTOR": theirs, "DOTNET_gcServer": "1"},
        "coppice": {**timed, "TIMER_COLLECTOR": sdk.LIBRARY},
    }


def measure(command: Command, checksums: set[str] | None, settings: Settings) -> Figures:
    """A workload prints a line when it has warmed up, and then its checksum and its time since. Only that counts."""
    TIMER_FILE.write_bytes(bytes(16))
    start = time.monotonic()
    with subprocess.Popen(command, env=sdk.environment(settings), stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        if checksums is not None:
            process.stdout.readline()
            with TIMER_FILE.open("r+b") as file:
                file.write(bytes(16))
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - start
    if checksums is not None and status == 0:
        checksums.add(output.split()[0])
        seconds = float(output.split()[1])
    if status != 0 or len(checksums or ()) > 1:
        sys.exit(f"{command[:2]} failed with {settings}, or its checksum differs:\n{output}")
    return Figures(seconds, struct.unpack("2d", TIMER_FILE.read_bytes())[0], usage.ru_maxrss << 10)


def measure_server(settings: Settings) -> Figures:
    """Its time is that of a million requests."""
    TIMER_FILE.write_bytes(bytes(16))
    with sdk.serve(sdk.WORK / "server/out/server.dll", 1_000_000, settings) as server:
        server.load(5)
        rate, latency = server.load(15)
        return Figures(1e6 / rate, latency, server.memory("VmHWM"))


def prepare(name: str) -> Callable[[Settings], Figures]:
    if name == "kestrel":
        sdk.build_server({})
        return measure_server
    if name in WORKLOADS:
        return partial(measure, [*sdk.program("workloads", [sdk.PACKAGE / "programs/Workloads.cs"]), name], set())
    output = sdk.WORK / "shops.dll"
    return partial(measure, sdk.csc(500, output) if name == "csc" else sdk.fsc(100, output), None)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*WORKLOADS, "csc", "fsc", "kestrel"]
    parser.add_argument("programs", nargs="*", help=f"some of {', '.join(names)}")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.programs) - set(names):
        parser.error(f"there is no program {unknown.pop()}")
    sdk.prepare()
    contestants, times, holds = collectors(), [], True
    print(f"Each cell has {', '.join(contestants)}, and the ratio.\n")
    print("| program | seconds | longest pause, ms | peak MiB |\n|---|--:|--:|--:|")
    for name in arguments.programs or names:
        race = prepare(name)
        rounds = [[race(settings) for settings in contestants.values()] for _ in range(arguments.rounds)]
        cells = []
        for index, (unit, digits) in enumerate([(1, 2), (1e-3, 1), (1 << 20, 0)]):
            medians = [statistics.median(it[index] for it in runs) for runs in zip(*rounds, strict=True)]
            ratio = medians[-1] / min(medians[:-1])
            times += [ratio] * (index == 0)
            holds &= ratio <= BOUNDS[index]
            figures = ", ".join(f"{median / unit:.{digits}f}" for median in medians)
            cells.append(f"{figures}: **{ratio:.2f}**{'' if ratio <= BOUNDS[index] else ' (over)'}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    mean = statistics.geometric_mean(times)
    print(f"\nThe geometric mean of time is {mean:.2f}{'' if mean <= MEAN_TIME_BOUND else ' (over)'}.")
    return 0 if holds and mean <= MEAN_TIME_BOUND else 1


if __name__ == "__main__":
    sys.exit(main())
