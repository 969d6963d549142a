#!/usr/bin/env python3
"""Keeps Kestrel under load. It fails if a request does, or if peak memory still grows in the last third."""

import argparse
import sys

import sdk

# The peak of each mark cycle varies a little.
TOLERANCE = 1.05


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=30)
    minutes = max(3, parser.parse_args().minutes)
    sdk.prepare()
    with sdk.serve(sdk.build_server({}), 1_000_000, {"DOTNET_GCPath": sdk.LIBRARY}) as server:
        assert server.collector() == "coppice"
        peaks = []
        for minute in range(1, minutes + 1):
            rate, latency = server.load(60)
            peaks.append(server.memory("VmHWM"))
            resident = server.memory("VmRSS")
            print(f"minute {minute}: {rate:.0f} requests a second, p99 {latency * 1e3:.1f} ms, ", end="")
            print(f"{resident >> 20} MiB resident, {peaks[-1] >> 20} at most", flush=True)
    return int(peaks[-1] > TOLERANCE * peaks[minutes * 2 // 3 - 1])


if __name__ == "__main__":
    sys.exit(main())
