"""pandas: to_sql and read_sql give back the same frame, and SQL aggregates agree with pandas."""
import pandas as pd
import sqlalchemy as sa
from checks import raises, same, with_scheme
from pandas.testing import assert_frame_equal

engine = sa.create_engine(with_scheme("postgresql+psycopg"))
ids = range(3000)
frame = pd.DataFrame({
    "id": ids,
    "Sales Region": [["north", "south", "東"][n % 3] for n in ids],
    "amount": [n / 8 if n % 50 else None for n in ids],
    "paid": [n % 4 == 0 for n in ids],
    "at": pd.date_range("2024-01-01", periods=len(ids), freq="h", tz="UTC", unit="us"),
})
frame[:1000].to_sql("sale", engine, index=False)
frame[1000:].to_sql("sale", engine, index=False, if_exists="append", method="multi", chunksize=1000)
with raises(ValueError):
    frame.to_sql("sale", engine)
assert_frame_equal(pd.read_sql_table("sale", engine).sort_values("id", ignore_index=True), frame)

summary = pd.read_sql(sa.text("""
    SELECT "Sales Region", count(amount) AS count, avg(amount) AS mean, stddev(amount) AS std,
           percentile_cont(0.5) WITHIN GROUP (ORDER BY amount) AS median
    FROM sale WHERE id >= :first GROUP BY 1"""), engine, params={"first": 100}, index_col="Sales Region")
assert_frame_equal(summary.sort_index(),
                   frame[100:].groupby("Sales Region")["amount"].agg(["count", "mean", "std", "median"]))
with engine.connect().execution_options(stream_results=True) as connection:
    chunks = pd.read_sql_query("SELECT id FROM sale ORDER BY id", connection, chunksize=1200)
    same([(chunk["id"][0], len(chunk)) for chunk in chunks], [(0, 1200), (1200, 1200), (2400, 600)])
frame[:2][["amount"]].to_sql("sale", engine, if_exists="replace")
assert_frame_equal(pd.read_sql("SELECT * FROM sale ORDER BY index", engine), frame[:2][["amount"]].reset_index())
engine.dispose()
