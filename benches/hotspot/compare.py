#!/usr/bin/env python3
"""Runs the eleven benchmark cases on coppice-gc and on HotSpot, by turns, and prints medians as Markdown tables.

It needs Linux and a JDK 25, which it finds through JAVA_HOME, or else installs with micromamba.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "target" / "hotspot"
OURS, UNTUNED = "coppice-gc", "coppice-gc, no settings"
COLLECTORS = {"Serial": "-XX:+UseSerialGC", "Parallel": "-XX:+UseParallelGC", "G1": "-XX:+UseG1GC"}
JAVA_FLAGS = ["-XX:+AlwaysPreTouch", "-XX:+UseTransparentHugePages", "-XX:+UseCompactObjectHeaders"]
# Each case's Java class, and the heap limit in MiB that benches/workloads gives it.
CASES = {
    "trees": ("Workloads", 400),
    "trees --threads 2": ("Workloads", 800),
    "splay": ("Workloads", 384),
    "lru": ("Workloads", 1536),
    "list": ("Workloads", 920),
    "queue": ("Workloads", 620),
    "persistent": ("Programs", 160),
    "sort": ("Programs", 100),
    "tables": ("Programs", 260),
    "buffers": ("Programs", 400),
    "server": ("Programs", 300),
}
# A figure's title, its name in the programs' output, and the units of that in a millisecond.
FIGURES = [("wall ms", "wall_ms", 1), ("CPU ms", "cpu_ms", 1), ("longest gap ms", "max_gap_us", 1000)]

Run = dict[str, str]


def output(*command: str | Path) -> str:
    return subprocess.run(command, cwd=HERE, check=True, stdout=subprocess.PIPE, text=True).stdout


def build_ours() -> str:
    lines = output("cargo", "bench", "-q", "--bench=workloads", "--no-run", "--message-format=json").splitlines()
    built = [message for message in map(json.loads, lines) if message.get("executable")]
    return str(next(message["executable"] for message in built if message["target"]["name"] == "workloads"))


def build_java() -> str:
    jdk = Path(os.environ.get("JAVA_HOME", BUILD / "jdk"))
    if not jdk.exists():
        output("micromamba", "create", "-qy", "-p", jdk, "-c", "conda-forge", "openjdk=25")
    output(jdk / "bin/javac", "-Xlint:all", "-Werror", "-d", BUILD, *HERE.glob("*.java"))
    return str(jdk / "bin/java")


def commands(case: str, ours: str, java: str) -> dict[str, list[str]]:
    main_class, limit = CASES[case]
    flags = [*JAVA_FLAGS, f"-Xms{limit}m", f"-Xmx{limit}m", "-cp", str(BUILD)]
    others = {name: [java, flag, *flags, main_class, *case.split()] for name, flag in COLLECTORS.items()}
    return {OURS: [ours, *case.split()], UNTUNED: [ours, *case.split(), "--no-settings"], **others}


def measure(case: str, rivals: dict[str, list[str]], rounds: int) -> dict[str, list[Run]]:
    print(f"running {case}", file=sys.stderr)
    runs: dict[str, list[Run]] = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, command in rivals.items():
            runs[name].append(dict(word.split("=", 1) for word in output(*command).split()))
    if len({run["checksum"] for of_one in runs.values() for run in of_one}) != 1:
        sys.exit(f"the checksums of {case} differ")
    return runs


def print_table(title: str, cases: list[str], rows: dict[str, list[float]]) -> None:
    best = [min(column) for column in zip(*(rows[name] for name in COLLECTORS))]
    print(f"\n| {title} |", *(f"`{case}` |" for case in cases), "mean |")
    print("|---|" + "--:|" * (len(cases) + 1))
    for name, row in rows.items():
        print(f"| {name} |", *(f"{value:,.{int(value < 10)}f} |" for value in row), "|")
    for label, name in (("ours over the best", OURS), ("with no settings", UNTUNED)):
        ratios = [ours / other for ours, other in zip(rows[name], best)]
        print(f"| *{label}* |", *(f"{ratio:.2f} |" for ratio in [*ratios, statistics.geometric_mean(ratios)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="run only this one; may be repeated")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each program (default: %(default)s)")
    parser.add_argument("--one-core", action="store_true", help="pin each program to one core")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    cases, ours, java = options.case or list(CASES), build_ours(), build_java()
    for name in [name for name in os.environ if name.startswith("COPPICE_")]:
        del os.environ[name]
    if options.one_core:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    results = [measure(case, commands(case, ours, java), options.rounds) for case in cases]
    for title, key, unit in FIGURES:
        rows = {
            name: [statistics.median(int(run[key]) for run in runs[name]) / unit for runs in results]
            for name in results[0]
        }
        print_table(title, cases, rows)


if __name__ == "__main__":
    main()
