"""psycopg against the server at TWILL_URL. `run` starts one."""

import os
import threading
import unittest
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import psycopg

VALUES = {
    "boolean": True,
    "smallint": -32768,
    "integer": 7,
    "bigint": 2**62,
    "real": 1.5,
    "double precision": 0.1,
    "numeric": Decimal("-12345678901234567890123456789012345678901234.00120"),
    "text": "naïve 'quoted'\t\\",
    "char(3)": "a  ",
    "bytea": b"\x00\xff",
    "date": date(2031, 4, 2),
    "time": time(4, 5, 6, 789),
    "timestamp": datetime(1899, 12, 31, 23, 59, 59, 1),
    "timestamptz": datetime(2031, 4, 2, 4, 5, tzinfo=UTC),
    "interval": timedelta(days=-3, microseconds=5),
}
COLUMNS = ", ".join(f"c{index} {name}" for index, name in enumerate(VALUES))
ROW = tuple(VALUES.values())


class Psycopg(unittest.TestCase):
    def setUp(self) -> None:
        # Nothing is committed, so each test starts from the same database.
        self.connection = psycopg.connect(os.environ["TWILL_URL"])
        self.addCleanup(self.connection.close)
        self.connection.execute("CREATE TABLE t (id int PRIMARY KEY)")
        self.connection.execute(f"CREATE TABLE every_type ({COLUMNS})")

    def test_every_type_survives_as_text_and_as_binary(self) -> None:
        for marker in ("%t", "%b"):
            markers = ", ".join([marker] * len(ROW))
            self.connection.execute(f"INSERT INTO every_type VALUES ({markers})", ROW)
        for binary in (False, True):
            rows = self.connection.execute("SELECT * FROM every_type", binary=binary).fetchall()
            self.assertEqual(rows, [ROW, ROW])

    def test_copy_round_trip(self) -> None:
        cursor = self.connection.cursor()
        with cursor.copy("COPY every_type FROM STDIN") as copy:
            copy.write_row(ROW)
        with cursor.copy("COPY every_type TO STDOUT") as copy:
            copy.set_types([name.partition("(")[0].replace("char", "bpchar") for name in VALUES])
            self.assertEqual(list(copy.rows()), [ROW])

    def test_pipeline_of_prepared_statements(self) -> None:
        with self.connection.pipeline():
            self.connection.cursor().executemany("INSERT INTO t VALUES (%s)", [(n,) for n in range(2000)])
        self.assertEqual(self.connection.execute("SELECT sum(id) FROM t").fetchall(), [(1999000,)])

    def test_savepoint_contains_an_error_that_names_its_constraint(self) -> None:
        self.connection.execute("INSERT INTO t VALUES (1)")
        with self.assertRaises(psycopg.errors.UniqueViolation) as caught, self.connection.transaction():
            self.connection.execute("INSERT INTO t VALUES (2), (1)")
        self.assertEqual(caught.exception.diag.constraint_name, "t_pkey")
        self.assertEqual(self.connection.execute("SELECT id FROM t").fetchall(), [(1,)])

    def test_cancel(self) -> None:
        finished = threading.Event()

        def keep_cancelling() -> None:
            while not finished.wait(0.05):
                self.connection.cancel_safe()

        canceller = threading.Thread(target=keep_cancelling)
        canceller.start()
        self.addCleanup(canceller.join)
        self.addCleanup(finished.set)
        with self.assertRaises(psycopg.errors.QueryCanceled):
            self.connection.execute("SELECT pg_sleep(100)")


if __name__ == "__main__":
    unittest.main()
