"""Runs each task of a plan as one Spark task, and saves what the tasks print.

cdm-job submits this as: driver.py PLAN RECEIPTS
The digests of the keys that the tasks have written are added to the file that KEYS names.
"""

from __future__ import annotations

import importlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator

SHOWN_BYTES = 4000
KEYS = "CDM_JOB_KEYS"
PIECE_BYTES = 1 << 20


def run(program: str, task: str, keys: str) -> tuple[bytes, str]:
    """Runs on an executor. An exception makes Spark repeat the task, perhaps elsewhere."""
    command = [program if os.path.exists(program) else "cdm-job", "run", "--task"]
    pipe, env = subprocess.PIPE, os.environ | {KEYS: keys}
    with tempfile.TemporaryFile() as messages:
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=messages, env=env) as child:
            assert child.stdin and child.stdout
            # The input stays open, so that the task notices if this process dies.
            child.stdin.write(task.encode() + b"\n")
            child.stdin.flush()
            output = child.stdout.read()
            status = child.wait()
        messages.seek(max(0, messages.seek(0, os.SEEK_END) - SHOWN_BYTES))
        said = messages.read().decode(errors="replace")
    if status != 0:
        raise RuntimeError(f"the shard ended with status {status}:\n{said}")
    return output, said


def results(program: str, task: str) -> Iterator[tuple[bytes, str] | bytes]:
    """What the task has printed and said, and then its keys in pieces."""
    with tempfile.NamedTemporaryFile() as keys:
        yield run(program, task, keys.name)
        yield from iter(lambda: keys.read(PIECE_BYTES), b"")


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        plan = json.load(file)
    program, tasks, shared = plan["program"], plan["tasks"], {"ranges": plan["ranges"]}
    # Only spark-submit puts pyspark on the path.
    pyspark = importlib.import_module("pyspark")
    context = pyspark.SparkContext()
    java_error = importlib.import_module("py4j.protocol").Py4JJavaError
    try:
        with open(sys.argv[2], "wb") as receipts:
            shards = context.parallelize(tasks, len(tasks))
            done = shards.flatMap(lambda task: results(program, json.dumps(task | shared)))
            done.persist(pyspark.StorageLevel.DISK_ONLY)
            # True stands for a piece of keys. Those may be many, so they are fetched a shard at a time.
            found = done.map(lambda result: isinstance(result, bytes) or result).collect()
            for output, said in (result for result in found if result is not True):
                receipts.write(output)
                sys.stderr.write(said)
        if True in found:
            with open(os.environ[KEYS], "ab") as keys:
                keys.writelines(done.filter(lambda result: isinstance(result, bytes)).toLocalIterator())
    except java_error as error:
        # Spark has logged each failed attempt, and would now repeat the last with a Java trace.
        sys.exit(str(error.java_exception).partition("\n\tat ")[0])
    finally:
        context.stop()


if __name__ == "__main__":
    main()
