"""What the benchmarks share: servers, CPU accounting, pgbench, timed queries and the report."""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar
from urllib.parse import unquote, urlsplit

import duckdb
import psycopg
import pymysql

HERE = Path(__file__).resolve().parent
THREADS = 2
Rows = list[tuple[Any, ...]]
T = TypeVar("T")


class Failure(Exception):
    """The measurement cannot go on."""


class Timeout(Failure):
    """A query passed its time limit and was stopped."""


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run(command: Sequence[object], timeout: float = 3600) -> str:
    """Runs a program and returns its output."""
    words = [str(word) for word in command]
    name = Path(words[0]).name
    try:
        done = subprocess.run(words, capture_output=True, text=True, timeout=timeout, check=False)
    except subprocess.TimeoutExpired:
        raise Failure(f"{name} did not finish in {timeout:g} s") from None
    if done.returncode:
        raise Failure(f"{name} failed:\n{(done.stdout + done.stderr)[-1500:]}")
    return done.stdout


# Engines


class Engine:
    """Something that loads CSV files and answers SQL."""

    name: str

    def query(self, sql: str) -> Rows:
        raise NotImplementedError

    def copy(self, table: str, csv: Path) -> None:
        self.query(f"COPY {table} FROM '{csv}' (FORMAT csv, HEADER true)")

    def load(self, table: str, columns: str, csv: Path, suffix: str = "") -> None:
        self.query(f"DROP TABLE IF EXISTS {table}")
        self.query(f"CREATE TABLE {table} ({columns}) {suffix}")
        self.copy(table, csv)

    def analyze(self, table: str) -> None:
        """Updates the planner's statistics, where loading does not."""

    def cancel(self) -> None:
        """Stops the running query, where the engine can."""

    def timed(self, sql: str, timeout: float) -> tuple[float, Rows]:
        """Returns the milliseconds until the last row arrived, and the rows."""
        outcome: list[tuple[float, Rows] | Exception] = []

        def work() -> None:
            try:
                start = time.perf_counter()
                rows = self.query(sql)
                outcome.append(((time.perf_counter() - start) * 1000, rows))
            except Exception as error:  # Raised again in the calling thread.
                outcome.append(error)

        worker = threading.Thread(target=work, daemon=True)
        worker.start()
        worker.join(timeout)
        if worker.is_alive():
            self.cancel()
            worker.join(30)
            if worker.is_alive():
                sys.exit(f"{self.name} still runs a cancelled query, which would spoil all timings")
            raise Timeout(f"{self.name} did not answer in {timeout:g} s")
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        return outcome[0]


class DuckDB(Engine):
    name = "duckdb"

    def __init__(self) -> None:
        self.connection = duckdb.connect(
            config={"threads": THREADS, "autoinstall_known_extensions": False}
        )

    def query(self, sql: str) -> Rows:
        return self.connection.execute(sql).fetchall()

    def cancel(self) -> None:
        self.connection.interrupt()


class Server(Engine):
    """One connection to a server, by the PostgreSQL or the MySQL protocol."""

    def __init__(self, name: str, url: str, other_ports: Sequence[int] = ()) -> None:
        parts = urlsplit(url)
        self.name, self.url, self.other_ports = name, url, other_ports
        self.mysql = parts.scheme == "mysql"
        if parts.scheme not in ("postgresql", "mysql") or not parts.hostname or not parts.port:
            raise Failure(f"{name}: expected postgresql:// or mysql://USER:PASSWORD@HOST:PORT/DB")
        self.host, self.port = parts.hostname, parts.port
        self.user, self.password = unquote(parts.username or ""), unquote(parts.password or "")
        self.database = unquote(parts.path[1:])

    @cached_property
    def connection(self) -> Any:
        if not self.mysql:
            return psycopg.connect(self.url, autocommit=True, prepare_threshold=None)
        return pymysql.connect(
            host=self.host,
            port=self.port,
            user=self.user,
            password=self.password,
            database=self.database,
            autocommit=True,
            local_infile=True,
            ssl_disabled=True,
        )

    def another_connection(self) -> "Server":
        return Server(self.name, self.url, self.other_ports)

    def query(self, sql: str) -> Rows:
        with self.connection.cursor() as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall()) if cursor.description else []

    def value(self, sql: str) -> Any:
        return self.query(sql)[0][0]

    def copy(self, table: str, csv: Path) -> None:
        if self.mysql:
            self.query(
                f"LOAD DATA LOCAL INFILE '{csv}' INTO TABLE {table} "
                "FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"' IGNORE 1 LINES"
            )
            return
        sql = f"COPY {table} FROM STDIN (FORMAT csv, HEADER true)"
        with csv.open("rb") as source, self.connection.cursor().copy(sql) as copy:
            while block := source.read(1 << 17):
                copy.write(block)

    def analyze(self, table: str) -> None:
        self.query(f"ANALYZE TABLE {table}" if self.mysql else f"VACUUM ANALYZE {table}")

    def cancel(self) -> None:
        if self.mysql:
            self.another_connection().query(f"KILL QUERY {self.connection.thread_id()}")
        else:
            self.connection.cancel_safe()

    @cached_property
    def pids(self) -> set[int]:
        """The server's listening processes, or none if this machine does not show them all."""
        if self.host not in ("127.0.0.1", "::1", "localhost"):
            return set()
        found = [listeners(port) for port in (self.port, *self.other_ports)]
        return set().union(*found) if all(found) else set()

    def settle(self) -> None:
        """Waits up to 3 s for work that the server put off, such as flushing or compaction."""
        for _ in range(12):
            before = cpu_seconds(self.pids)
            time.sleep(0.25)
            if cpu_seconds(self.pids) - before < 0.025:
                return


def difference(rows: Rows, expected: Rows) -> str | None:
    """Says how an answer differs from DuckDB's, row order included, or returns None."""

    def same(got: Any, want: Any) -> bool:
        if not all(isinstance(value, int | float | Decimal) for value in (got, want)):
            return str(got).rstrip() == str(want).rstrip()  # CHAR(n) pads with spaces.
        if isinstance(want, float):  # A quotient, whose scale SQL leaves to the engine.
            return math.isclose(got, want, rel_tol=1e-9, abs_tol=1e-4)
        return bool(Decimal(str(got)) == want)

    if len(rows) != len(expected):
        return f"{len(rows)} rows, expected {len(expected)}"
    for number, (row, wanted) in enumerate(zip(rows, expected, strict=True), 1):
        if len(row) != len(wanted) or not all(map(same, row, wanted)):
            return f"row {number} is {row}, expected {wanted}"
    return None


def read_sql(file: str) -> dict[str, str]:
    """Reads a file in which each piece of SQL follows a line `--- NAME`."""
    pieces = (HERE / "sql" / file).read_text().split("\n--- ")[1:]
    return {name: sql.strip() for name, sql in (piece.split("\n", 1) for piece in pieces)}


# Server CPU


def listeners(port: int) -> set[int]:
    """The processes that listen on a TCP port."""
    sockets = set()
    for table in Path("/proc/net").glob("tcp*"):
        for fields in map(str.split, table.read_text().splitlines()[1:]):
            if fields[1].endswith(f":{port:04X}") and fields[3] == "0A":
                sockets.add(f"socket:[{fields[9]}]")
    pids = set()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            for descriptor in os.scandir(f"/proc/{pid}/fd"):
                with suppress(FileNotFoundError):
                    if os.readlink(descriptor) in sockets:
                        pids.add(int(pid))
    return pids


def tree_ticks(roots: set[int]) -> dict[int, int]:
    """CPU ticks of each process in the trees, with those of the children that it has reaped."""
    ticks, children = {}, defaultdict(list)
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            ticks[pid] = sum(map(int, fields[11:15]))
            children[int(fields[1])].append(pid)
    if not roots <= ticks.keys():
        raise Failure("a server process has exited")
    tree = list(roots)
    for pid in tree:
        tree += children[pid]
    return {pid: ticks[pid] for pid in tree}


def cpu_seconds(roots: set[int]) -> float:
    # A child reaped during a scan can be missed, so scan until two scans see the same processes.
    previous, current = tree_ticks(roots), tree_ticks(roots)
    while previous.keys() != current.keys():
        previous, current = current, tree_ticks(roots)
    return sum(current.values()) / os.sysconf("SC_CLK_TCK")


# Transaction load


@dataclass
class Load:
    """What one run of a load generator did."""

    transactions: int
    per_second: float
    p99_ms: float
    retries: int
    by_script: Counter[int] = field(default_factory=Counter)
    cpu_us: float | None = None


def metered(server: Server, drive: Callable[[], Load]) -> Load:
    """Runs a load and charges it the server's CPU time until the server is quiet again."""
    server.settle()
    before = cpu_seconds(server.pids)
    load = drive()
    server.settle()
    if server.pids:
        load.cpu_us = (cpu_seconds(server.pids) - before) * 1e6 / load.transactions
    return load


@cache
def pgbench_path() -> Path:
    return Path(run([HERE / "peers", "bin"]).strip()) / "pgbench"


def pgbench(server: Server, clients: int, seconds: int, options: Sequence[object]) -> Load:
    """Runs pgbench, which repeats a transaction after a deadlock or a serialization failure."""
    with tempfile.TemporaryDirectory() as folder:
        fixed = ["--no-vacuum", "--max-tries=0", "--log", f"--log-prefix={folder}/log"]
        size = [f"--client={clients}", f"--jobs={min(clients, THREADS)}", f"--time={seconds}"]
        output = run([pgbench_path(), *fixed, *size, *options, server.url], seconds + 60)
        latencies, retries, by_script = [], 0, Counter[int]()
        for log in Path(folder).iterdir():
            for fields in map(str.split, log.read_text().splitlines()):
                retries += int(fields[-1])
                if fields[2].isdigit():
                    latencies.append(int(fields[2]))
                    by_script[int(fields[3])] += 1
    if not latencies:
        raise Failure(f"{server.name} finished no transaction")
    p99_ms = sorted(latencies)[math.ceil(len(latencies) * 0.99) - 1] / 1000
    per_second = float(output.partition("\ntps = ")[2].split()[0])
    return Load(len(latencies), per_second, p99_ms, retries, by_script)


# Command line and report


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("targets", nargs="+", metavar="NAME=URL", help="the subject, then its peers")
    add("--json", type=Path, metavar="FILE", help="also write every sample to this file")
    add("--require", type=float, metavar="RATIO", help="exit 1 if the headline is below this")
    return parser


def add_load_options(parser: argparse.ArgumentParser, clients: int, seconds: int) -> None:
    add = parser.add_argument
    add("--clients", type=positive, default=clients, help="connections that run transactions")
    add("--seconds", type=positive, default=seconds, help="length of one run")
    add("--rounds", type=positive, default=3, help="runs per server; the median is reported")


def add_cpu_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--by", choices=("throughput", "cpu"), default="throughput", help="the headline's measure")
    add("--node", action="append", metavar="NAME=PORT", help="another node whose CPU counts")


def parse_server(target: str, nodes: Sequence[str] | None = None) -> Server:
    name, _, url = target.partition("=")
    ports = [int(node.partition("=")[2]) for node in nodes or () if node.startswith(f"{name}=")]
    return Server(name, url, ports)


def in_turn(items: Sequence[T], round_number: int) -> list[T]:
    """The order for one round, in which a different item goes first each time."""
    first = round_number % len(items)
    return [*items[first:], *items[:first]]


@dataclass(frozen=True)
class Measure:
    """A row of the report. The headline is the geometric mean of the ranked rows' ratios."""

    label: str
    better: Literal["higher", "lower"] | None = None
    ranked: bool = False


class Report:
    def __init__(self, title: str, args: argparse.Namespace) -> None:
        self.title, self.args = title, args
        self.names = [target.partition("=")[0] for target in args.targets]
        self.samples: dict[Measure, dict[str, list[float]]] = {}
        self.notes: list[str] = []
        self.failures: list[str] = []
        if len(set(self.names)) < len(self.names):
            raise Failure("each target needs its own name")
        if args.require is not None and len(self.names) < 2:
            raise Failure("--require needs a peer")
        for node in vars(args).get("node") or ():
            name, _, port = node.partition("=")
            if name not in self.names or not port.isdigit():
                raise Failure(f"--node {node}: expected a target's name and a port")

    def add(self, measure: Measure, engine: Engine, value: float | None) -> None:
        row = self.samples.setdefault(measure, {})
        if value is not None:
            row.setdefault(engine.name, []).append(value)

    def add_load(
        self, case: str, server: Server, load: Load, unit: str, rate: float, ranked: bool = True
    ) -> None:
        progress(f"{case} on {server.name}: {rate:,.0f} {unit}")
        by = self.args.by if ranked else None
        self.add(Measure(f"{case} {unit}", "higher", by == "throughput"), server, rate)
        self.add(Measure(f"{case} p99 ms", "lower"), server, load.p99_ms)
        self.add(Measure(f"{case} server CPU us/tx", "lower", by == "cpu"), server, load.cpu_us)
        self.add(Measure(f"{case} retries"), server, load.retries)

    @contextmanager
    def loading(self, engine: Engine, label: str = "load s") -> Iterator[None]:
        progress(f"loading {engine.name}")
        start = time.perf_counter()
        yield
        if engine.name in self.names:
            self.add(Measure(label, "lower"), engine, time.perf_counter() - start)

    def fail(self, engine: Engine, problem: str) -> None:
        self.failures.append(f"{engine.name}: {problem}")

    def expect(self, server: Server, sql: str, expected: object) -> None:
        if (got := server.value(sql)) != expected:
            self.fail(server, f"{sql} gave {got}, expected {expected}")

    def medians(self, measure: Measure) -> dict[str, float]:
        return {name: statistics.median(values) for name, values in self.samples[measure].items()}

    def ratios(self, measure: Measure) -> dict[str, float]:
        """The subject against each peer, turned so that above 1 means the subject is better."""
        values = self.medians(measure)
        subject = values.pop(self.names[0], None)
        if not subject or not measure.better:
            return {}
        power = 1 if measure.better == "higher" else -1
        return {name: (subject / value) ** power for name, value in values.items() if value}

    def headline(self) -> tuple[float | None, str]:
        ranked = [measure for measure in self.samples if measure.ranked]
        ratios = [min(self.ratios(measure).values(), default=0) for measure in ranked]
        subject = self.names[0]
        figures = "; ".join(f"{m.label} = {figure(self.medians(m).get(subject))}" for m in ranked)
        if not ratios or not all(ratios):
            return None, f"{subject}: {figures}"
        ratio = statistics.geometric_mean(ratios)
        return ratio, f"{subject}: {ratio:.3f}x the best peer ({figures})"

    def print_table(self) -> None:
        peers = self.names[1:]
        table = [["", *self.names, *(f"vs {peer}" for peer in peers)]]
        for measure in self.samples:
            values, ratios = self.medians(measure), self.ratios(measure)
            table.append(
                [measure.label + " *" * measure.ranked]
                + [figure(values.get(name)) for name in self.names]
                + [f"{ratios[peer]:.2f}x" if peer in ratios else "-" for peer in peers]
            )
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for label, *cells in table:
            print(label.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")
        print("Above 1.00x the subject is better. Rows with * make the headline.")

    def finish(self) -> None:
        """Prints the table and then the headline, writes the JSON file and exits."""
        ratio, headline = self.headline()
        if self.args.require is not None and (ratio is None or ratio < self.args.require):
            self.failures.append(f"the headline does not reach {self.args.require:g}x")
        print(self.title)
        self.print_table()
        for line in self.notes + [f"FAILED {failure}" for failure in dict.fromkeys(self.failures)]:
            print(line)
        print("FAILED " * bool(self.failures) + headline)
        if self.args.json:
            rows = {
                m.label: {"median": self.medians(m), "ratio": self.ratios(m), "samples": samples}
                for m, samples in self.samples.items()
            }
            summary = {"title": self.title, "subject": self.names[0], "ratio": ratio}
            details = {"failures": self.failures, "notes": self.notes, "rows": rows}
            self.args.json.write_text(json.dumps(summary | details, indent=1) + "\n")
        sys.exit(1 if self.failures else 0)


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.3g}"


def run_main(main: Callable[[], None]) -> None:
    try:
        main()
    except (Failure, psycopg.Error, pymysql.Error) as error:
        sys.exit(f"FAILED {error}")
