"""Installs .NET under target/, builds the library, and makes the commands that the other scripts run."""

import json
import os
import re
import shutil
import subprocess
import sys
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import sources

Command = Sequence[str | Path]
Settings = Mapping[str, str | Path]

PACKAGE = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", PACKAGE.parent / "target")).resolve()
PREFIX = TARGET / "dotnet" / "sdk"
WORK = TARGET / "dotnet" / "work"
ROOT = PREFIX / "lib" / "dotnet"
DOTNET = ROOT / "dotnet"
POWERSHELL = PREFIX / "bin" / "pwsh"
LIBRARY = TARGET / "release" / "libcoppice_dotnet.so"


def prepare() -> None:
    if not POWERSHELL.exists():
        if not shutil.which("micromamba"):
            sys.exit("this needs micromamba, which installs .NET from conda-forge")
        packages = ["dotnet=10", "powershell"]
        subprocess.run(["micromamba", "create", "-y", "-q", "-p", PREFIX, "-c", "conda-forge", *packages], check=True)
    if not shutil.which("wrk"):
        subprocess.run(["apt-get", "update", "-qq"], check=True)
        subprocess.run(["apt-get", "install", "-y", "-qq", "--no-install-recommends", "wrk"], check=True)
    subprocess.run([PACKAGE / "run", "true"], check=True)
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir(parents=True)


def environment(settings: Settings) -> dict[str, str]:
    """Ours, with no settings for any collector but these."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("COPPICE_", "DOTNET_"))}
    fixed = {
        "DOTNET_ROOT": ROOT,
        "DOTNET_CLI_HOME": WORK,
        "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
        "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "1",
        "DOTNET_GENERATE_ASPNET_CERTIFICATE": "0",
        "DOTNET_NOLOGO": "1",
        "DOTNET_LTTNG": "0",
        "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
        "POWERSHELL_TELEMETRY_OPTOUT": "1",
        "POWERSHELL_UPDATECHECK": "Off",
    }
    return kept | {name: str(value) for name, value in {**fixed, **settings}.items()}


def run(command: Command, settings: Settings) -> str:
    """Returns its output. It must succeed, and print nothing to standard error."""
    result = subprocess.run(command, env=environment(settings), capture_output=True, text=True, timeout=900)
    if result.returncode != 0 or result.stderr:
        sys.exit(f"{command[:2]} with {settings} ended with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result.stdout


def only(pattern: str) -> Path:
    (path,) = ROOT.glob(pattern)
    return path


def compiler(path: str, output: Path, files: Sequence[Path], *options: str) -> Command:
    references = [f"-r:{file}" for file in sorted(only("packs/Microsoft.NETCore.App.Ref/*/ref/*").glob("*.dll"))]
    common = ["--nologo", "--optimize+", "--deterministic", f"--out:{output}"]
    common = common if "fsc" in path else [option[1:] for option in common]
    return [DOTNET, only(f"sdk/*/{path}"), *common, *options, *references, *files]


def write_sources(texts: Sequence[str], suffix: str) -> list[Path]:
    files = [WORK / f"Shop{index}{suffix}" for index in range(len(texts))]
    for file, text in zip(files, texts, strict=True):
        file.write_text(text)
    return files


def csc(modules: int, output: Path) -> Command:
    files = write_sources(sources.csharp(modules), ".cs")
    return compiler("Roslyn/bincore/csc.dll", output, files, "-target:library", "-nullable")


def fsc(modules: int, output: Path) -> Command:
    files = write_sources(sources.fsharp(modules), ".fs")
    core = f"-r:{only('sdk/*/FSharp/FSharp.Core.dll')}"
    options = ["--target:library", "--targetprofile:netcore", "--noframework", "--nocopyfsharpcore", core]
    return compiler("FSharp/fsc.dll", output, files, *options)


def program(name: str, files: Sequence[Path]) -> Command:
    """Compiles C# files, and returns the command that runs them."""
    output = WORK / f"{name}.dll"
    run(compiler("Roslyn/bincore/csc.dll", output, files, "-unsafe", "-nullable", "-warn:9999", "-warnaserror"), {})
    framework = {"name": "Microsoft.NETCore.App", "version": "10.0.0"}
    output.with_suffix(".runtimeconfig.json").write_text(json.dumps({"runtimeOptions": {"framework": framework}}))
    return [DOTNET, output]


def build_server(settings: Settings) -> Path:
    project = shutil.copytree(PACKAGE / "programs" / "server", WORK / "server", dirs_exist_ok=True)
    run([DOTNET, "build", "--disable-build-servers", "-c", "Release", "-o", project / "out", project], settings)
    return project / "out" / "server.dll"


class Server:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdout
        self.process, self.url = process, process.stdout.readline().strip()
        if not self.url.startswith("http://127.0.0.1:"):
            sys.exit(f"the server did not start: {self.url}")

    def collector(self) -> str:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{self.url}/collector") as response:
            return str(response.read().decode())

    def memory(self, field: str) -> int:
        """A line of its status file, in bytes."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) << 10

    def load(self, seconds: int) -> tuple[float, float]:
        """Returns the requests a second, and the 99th percentile of latency in seconds. No request may fail."""
        report = run(["wrk", "-t1", "-c32", f"-d{seconds}", "--timeout", "60", "--latency", self.url], {})
        if "Socket errors" in report or "Non-2xx" in report:
            sys.exit(f"requests failed:\n{report}")
        ((latency, unit),) = re.findall(r"99%\s+([\d.]+)(us|ms|s)", report)
        rate = float(re.findall(r"Requests/sec:\s+([\d.]+)", report)[0])
        return rate, float(latency) * {"us": 1e-6, "ms": 1e-3, "s": 1.0}[unit]


@contextmanager
def serve(server: Path, records: int, settings: Settings) -> Iterator[Server]:
    command: Command = [DOTNET, server, str(records)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=environment(settings), stdin=pipe, stdout=pipe, text=True) as process:
        try:
            yield Server(process)
            process.communicate("\n", timeout=60)
        finally:
            process.kill()
    if process.returncode != 0:
        sys.exit(f"the server ended with {process.returncode}")
