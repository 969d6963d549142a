#!/usr/bin/env python3
"""Runs the C# tests, and real programs, on the library. Each proves that it was loaded. Takes unittest's arguments."""

import ctypes
import json
import subprocess
import sys
import unittest
from collections.abc import Callable
from pathlib import Path

import sdk
from sdk import Command, Settings

OURS: Settings = {"DOTNET_GCPath": sdk.LIBRARY}
RECORDED: Settings = {**OURS, "COPPICE_STATS": sdk.WORK / "stats.%p.jsonl"}

POWERSHELL_SCRIPT = """
$people = 1..10000 | ForEach-Object { [pscustomobject]@{ Id = $_; Name = "person $_"; Team = $_ % 10 } }
$teams = $people | ConvertTo-Json | ConvertFrom-Json | Group-Object Team | Sort-Object Name
$sums = $teams | ForEach-Object { ($_.Group | Measure-Object Id -Sum).Sum }
"$([GC]::GetConfigurationVariables()['GCName']) $($sums[0]) $($sums[9]) $([GC]::CollectionCount(0) -gt 0)"
"""


def stressed(period: int) -> Settings:
    return {"COPPICE_STRESS": str(period), "COPPICE_VERIFY": "1"}


def statistics_files() -> list[Path]:
    return list(sdk.WORK.glob("stats.*.jsonl"))


def recorded_kinds() -> set[str]:
    """Takes the statistics files away, so that no later test can pass by them."""
    kinds = {json.loads(line).get("kind") for file in statistics_files() for line in file.read_text().splitlines()}
    for file in statistics_files():
        file.unlink()
    return kinds - {None}


class Features(unittest.TestCase):
    command: Command

    @classmethod
    def setUpClass(cls) -> None:
        cls.command = sdk.program("features", sorted((sdk.PACKAGE / "tests").glob("*.cs")))

    def check(self, settings: Settings, *names: str) -> None:
        self.assertRegex(sdk.run([*self.command, *names], {**OURS, **settings}), r"^(\d+) of \1 passed\n$")

    def fail_with(self, settings: Settings) -> str:
        result = subprocess.run(self.command, env=sdk.environment(settings), capture_output=True, text=True)
        self.assertNotEqual(result.returncode, 0)
        return result.stderr

    def test_default_settings(self) -> None:
        self.check({})

    def test_under_stress_with_verification(self) -> None:
        self.check(stressed(20))

    def test_other_settings(self) -> None:
        names = ["Handles", "Finalizers", "Objects", "Unloading"]
        self.check({"COPPICE_CONCURRENT": "off", "COPPICE_THREADS": "1"}, *names)
        self.check({"COPPICE_REGION_SIZE": "64K", "COPPICE_PROMOTE_IN_PLACE": "off"}, *names)

    def test_exhaustion_under_each_kind_of_limit(self) -> None:
        self.check({"DOTNET_GCHeapHardLimit": "4000000"}, "Exhaustion")
        self.check({"DOTNET_GCHeapHardLimitPercent": "19", "DOTNET_GCTotalPhysicalMemory": "10000000"}, "Exhaustion")
        self.check({"COPPICE_MAX_HEAP": "64M"}, "Exhaustion")

    def test_ignored_settings_are_reported(self) -> None:
        settings = {"DOTNET_GCHeapAffinitizeRanges": "0-1", "DOTNET_GCRetainVM": "1", "DOTNET_GCConserveMemory": "7"}
        self.check(settings, "SystemGC.TheConfiguration")

    def test_the_tests_notice_another_collector(self) -> None:
        self.assertIn("not loaded", self.fail_with({}))

    def test_a_bad_setting_is_named(self) -> None:
        self.assertIn("coppice-gc: COPPICE_MAX_HEAP", self.fail_with({**OURS, "COPPICE_MAX_HEAP": "lots"}))
        self.assertIn("coppice-gc: COPPICE_PROFILE", self.fail_with({**OURS, "COPPICE_PROFILE": sdk.WORK / "profile"}))

    def test_the_log_and_the_statistics(self) -> None:
        environment = sdk.environment({**RECORDED, "COPPICE_LOG": "1"})
        log = subprocess.run([*self.command, "Objects"], env=environment, capture_output=True, text=True, check=True)
        self.assertIn("Pause Young", log.stderr)
        report: Command = ["cargo", "run", "--locked", "--quiet", "--profile", "test", "--package", "coppice-report"]
        subprocess.run([*report, "--", "check", *statistics_files()], cwd=sdk.PACKAGE, check=True)
        self.assertLessEqual({"scavenge", "mark", "full"}, recorded_kinds())


def offer_version(version: int) -> int:
    library, words = ctypes.CDLL(str(sdk.LIBRARY)), (ctypes.c_uint64 * 3)(version)
    library.GC_VersionInfo(words)
    return int(library.GC_Initialize(None, words, ctypes.byref(words, 8), None))


class Programs(unittest.TestCase):
    def test_an_unknown_version_is_refused(self) -> None:
        for version in (3, 5):
            command = [sys.executable, "-c", f"import check; print(check.offer_version({version}) < 0)"]
            result = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True, check=True)
            self.assertEqual(result.stdout, "True\n")
            self.assertIn(f"has version {version} of the collector interface, and only version 4", result.stderr)

    def check_compiler(self, compiler: Callable[[int, Path], Command], modules: int) -> None:
        output = sdk.WORK / "shops.dll"
        sdk.run(compiler(modules, output), {})
        expected = output.read_bytes()
        for settings, kinds in (({}, {"scavenge"}), (stressed(200), {"scavenge", "mark", "full"})):
            output.unlink()
            sdk.run(compiler(modules, output), {**RECORDED, **settings})
            self.assertTrue(output.read_bytes() == expected, f"the output differs with {settings}")
            self.assertLessEqual(kinds, recorded_kinds())

    def test_csc(self) -> None:
        self.check_compiler(sdk.csc, 60)

    def test_fsc(self) -> None:
        self.check_compiler(sdk.fsc, 10)

    def test_powershell(self) -> None:
        script = sdk.WORK / "teams.ps1"
        script.write_text(POWERSHELL_SCRIPT)
        command: Command = [sdk.PACKAGE / "run", sdk.POWERSHELL, "-NoProfile", "-File", script]
        self.assertEqual(sdk.run(command, {}), "coppice 5005000 5004000 True\n")

    def test_building_and_serving_a_web_project(self) -> None:
        program = sdk.build_server(RECORDED)
        self.assertIn("scavenge", recorded_kinds())
        for records, settings in ((300_000, {}), (10_000, stressed(100))):
            with sdk.serve(program, records, {**RECORDED, **settings}) as server:
                self.assertEqual(server.collector(), "coppice")
                self.assertGreater(server.load(8)[0], 0)
            self.assertLessEqual({"scavenge", "mark"}, recorded_kinds())


if __name__ == "__main__":
    sdk.prepare()
    unittest.main(verbosity=2)
