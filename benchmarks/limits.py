"""How long hostile and awkward inputs take: refusals, and growth with ten times the input.

Each case runs `mtl` in a process of its own, and its time includes starting Python.
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

ROWS = "".join(f"a text {n},{n % 2}\n" for n in range(40))
MODEL = Path(__file__).parents[1] / "tests/stored/v1/texts.onnx"
PAIR_MODEL = MODEL.with_name("run") / "export/pairs.pb"


def measured(*arguments: object) -> tuple[float, float, int, str]:
    """Seconds, peak MB, the exit status and the last message."""
    began = time.monotonic()
    with tempfile.TemporaryFile() as log:
        command = [sys.executable, "-m", "mtl", *map(str, arguments)]
        job = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
        _, status, usage = os.wait4(job.pid, 0)
        log.seek(0)
        said = (log.read().decode().splitlines() or [""])[-1]
    return time.monotonic() - began, usage.ru_maxrss / 1e3, os.waitstatus_to_exitcode(status), said


def written(name: str, text: str, times: int = 1) -> str:
    with (gzip.open if name.endswith(".gz") else open)(name, "wt", encoding="utf-8") as file:
        file.writelines([text] * times)
    return name


def made_by(name: str, script: str) -> str:
    """In another process, since a child's peak memory starts at its parent's."""
    subprocess.run([sys.executable, "-c", script, name], check=True)
    return name


def repeated_parquet(name: str, options: str) -> str:
    return made_by(
        name,
        f"""import sys, pyarrow as a, pyarrow.parquet as p
text = a.chunked_array([["word " * 800_000]] * 300)
p.write_table(a.table([text, [0, 1] * 150], ["text", "label"]), sys.argv[1], {options})""",
    )


def past_a_limit() -> Iterator[tuple[str, list[object]]]:
    bomb = written("bomb.csv.gz", "a b,c\n" * 100_000, 1_000)
    yield "gzip, with `encoding`", ["check", bomb, "--set", "tasks.bomb.encoding=utf-8"]
    options = "compression='zstd', dictionary_pagesize_limit=10**8"
    yield "a Parquet dictionary", ["check", repeated_parquet("a.parquet", options)]
    yield "a config of numbers", ["check", written("a.yaml", f"tasks: [{'1,' * 1_900_000}1]")]
    yield "rows of commas", ["check", written("a.csv", "a" + "," * 4_000_000 + "\n", 25)]
    yield "rows of only commas", ["check", written("a.csv", "," * 4_000_000 + "\n", 25)]
    yield "rows of quoted fields", ["check", written("a.csv", '"a",' * 1_000_000 + "\n", 25)]
    lines = "text,label\n" + ROWS + '"a,b\n' + "b,c\n" * 20_010 + 'd",1\n'
    yield "a row of 20,012 lines", ["check", written("a.csv", lines)]


def tasks(n: int) -> list[object]:
    rows = (f"t {k},{k % 2},g{k // 20}\n" for k in range(1000 * n))
    return ["check", written("a.csv", "text,label,g\n" + "".join(rows)), "--set=tasks.a.split_by=g"]


def labels(n: int) -> list[object]:
    rows = (f"same text,L{k // 5}\n" for k in range(5000 * n))
    return ["check", written("a.csv", "text,label\n" + "".join(rows))]


def columns(n: int) -> list[object]:
    rows = "text" + ",x" * 1900 * n + "\n" + ("a text" + ",1" * 1900 * n + "\n") * 3
    return ["predict", MODEL, written("a.csv", rows), "--out", f"{n}.jsonl"]


def open_quotes(n: int) -> list[object]:
    return ["check", written("a.csv", "text,label\n" + 'a","b\nc","d\n' * 2000 * n)]


def formatted_cells(n: int) -> list[object]:
    script = f"""import sys, openpyxl
book = openpyxl.Workbook()
for row in range(1, 200 * {n}):
    book.active.append([f"a text {{row}}", row % 2])
    book.active.cell(row, 16384).number_format = "0.00"
book.save(sys.argv[1])"""
    return ["check", made_by("a.xlsx", script)]


def explained(n: int) -> list[object]:
    text = " ".join(f"w{k}" + "x" * 1000 * n for k in range(400))
    return ["predict", MODEL, written("a.txt", text), "--explain", 3]


def ranked(n: int) -> list[object]:
    query = written("a.jsonl", json.dumps({"text": "word " * 90_000 * n}))
    candidates = written("b.txt", "".join(f"word {k}\n" for k in range(500)))
    return ["predict", PAIR_MODEL, query, "--candidates", candidates]


GROWING: dict[str, Callable[[int], list[object]]] = {
    "50 tasks": tasks,
    "one text 5,000 times, under 1,000 labels": labels,
    "1,900 columns of one name": columns,
    "4,000 rows that leave a quote open": open_quotes,
    "200 formatted rows of a workbook": formatted_cells,
    "--explain, 400,000 characters": explained,
    "--candidates, 450,000 characters": ranked,
}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print("| past a limit | seconds | MB |\n|---|---|---|")
        for name, command in past_a_limit():
            seconds, megabytes, status, said = measured(*command)
            assert status == 2, said
            print(f"| {name} | {seconds:.1f} | {megabytes:.0f} |")
        print("\n| within the limits | seconds | ten times as much |\n|---|---|---|")
        for name, command_for in GROWING.items():
            small, large = (measured(*command_for(n)) for n in (1, 10))
            assert small[2] == large[2] == 0, large[3]
            print(f"| {name} | {small[0]:.1f} | {large[0]:.1f} |")


if __name__ == "__main__":
    main()
