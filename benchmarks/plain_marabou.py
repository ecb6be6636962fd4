"""Marabou as its own documentation uses it, as a peer: python plain_marabou.py instances.csv

It reads the ONNX file itself, and gets one call with default options for each clause. Reading
the files is not counted in a query's time, and a query is killed at its limit.
"""

from __future__ import annotations

import csv
import os
import sys
import time
from functools import cache, partial
from pathlib import Path
from typing import Any

from queries.engines.marabou.worker import Reply, leave_working_directory, run_forked
from queries.vnnlib.instances import read_instances
from queries.vnnlib.reader import Property, read_property
from verify.settings import DEFAULT_TIMEOUT

VERDICTS = {"sat": "sat", "unsat": "unsat", "TIMEOUT": "timeout", "UNKNOWN": "unknown"}


def solve(marabou: Any, network: Any, spec: Property) -> Reply:
    inputs = network.inputVars[0].ravel().tolist()
    variables = inputs + network.outputVars[0].ravel().tolist()
    options = marabou.createOptions(verbosity=0)
    for region in spec.regions:
        for variable, lower, upper in zip(inputs, region.box.lower, region.box.upper, strict=True):
            network.setLowerBound(variable, lower)
            network.setUpperBound(variable, upper)
        for clause in region.clauses:
            network.additionalEquList.clear()
            for terms, constant, _ in clause:
                used = [variables[variable] for variable, _ in terms]
                weights = [-float(weight) for _, weight in terms]
                network.addInequality(used, weights, float(constant), isProperty=True)
            code = network.solve(options=options, verbose=False)[0]
            if code != "unsat":
                return code, []
    return "unsat", []


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from maraboupy import Marabou

    table = Path(sys.argv[1]).resolve()
    leave_working_directory()
    read_onnx, writer = cache(Marabou.read_onnx), csv.writer(sys.stdout)
    for row in read_instances(table):
        network = read_onnx(str(table.parent / row.network))
        work = partial(solve, Marabou, network, read_property(table.parent / row.property))
        start = time.perf_counter()
        code, _ = run_forked(work, row.timeout or DEFAULT_TIMEOUT)
        seconds = f"{time.perf_counter() - start:.4f}"
        writer.writerow((row.network, row.property, VERDICTS.get(code, "error"), seconds))
        sys.stdout.flush()


if __name__ == "__main__":
    main()
