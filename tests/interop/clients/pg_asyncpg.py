"""asyncpg: inferred parameter types, type introspection, portals, binary COPY and a pool."""
import asyncio
import datetime as dt
from decimal import Decimal

import asyncpg
from checks import URL, raises, same

AT = dt.datetime(2024, 2, 29, 1, 2, 3, 4, dt.UTC)


async def one_connection():
    db = await asyncpg.connect(URL)
    await db.execute("""
        CREATE TYPE tier AS ENUM ('free', 'paid');
        CREATE TABLE account (id int PRIMARY KEY, balance numeric(12,2), at timestamptz, tier tier, codes int8[])""")
    await db.executemany("INSERT INTO account VALUES ($1, $2, $3, $4, $5)",
                         [(n, Decimal("100.25"), AT, "paid", [n, 2**40]) for n in range(10)])
    same(tuple(await db.fetchrow("SELECT * FROM account WHERE id = $1", 3)),
         (3, Decimal("100.25"), AT, "paid", [3, 2**40]))
    query = await db.prepare(
        "SELECT id, balance * 2 AS twice, count(*) OVER () FROM account WHERE at >= $1 AND id = ANY($2) LIMIT $3")
    same([kind.name for kind in query.get_parameters()], ["timestamptz", "int4[]", "int8"])
    same([(column.name, column.type.name) for column in query.get_attributes()],
         [("id", "int4"), ("twice", "numeric"), ("count", "int8")])
    same([tuple(row) for row in await query.fetch(AT, [4, 77], 5)], [(4, Decimal("200.50"), 1)])
    same(await db.copy_records_to_table("account", records=[(n, 0) for n in range(10, 1000)],
                                        columns=["id", "balance"]), "COPY 990")
    async with db.transaction(isolation="repeatable_read", readonly=True):
        same([row["id"] async for row in db.cursor("SELECT id FROM account ORDER BY id", prefetch=300)],
             list(range(1000)))
    with raises(asyncpg.PostgresError, "23505"):
        await db.executemany("INSERT INTO account (id) VALUES ($1)", [(2000,), (1,)])
    same(await db.fetchval("SELECT max(id) FROM account"), 999, "after a failed batch")
    await db.execute("ALTER TABLE account ADD COLUMN note text DEFAULT 'none'")
    # asyncpg prepares again only on error 0A000 from the routine RevalidateCachedQuery.
    same((await db.fetchrow("SELECT * FROM account WHERE id = $1", 3))["note"], "none")
    with raises(asyncio.TimeoutError):
        await db.execute("SELECT pg_sleep(600)", timeout=0.5)
    same(await db.execute("DELETE FROM account WHERE id >= $1", 10), "DELETE 990")
    await db.close()


async def pooled():
    async with asyncpg.create_pool(URL, min_size=4, max_size=4) as pool:
        async def deposit():
            async with pool.acquire() as db, db.transaction():
                await db.execute("UPDATE account SET balance = balance + $1 WHERE id = 0", 1)

        await asyncio.gather(*(deposit() for _ in range(40)))
        same(await pool.fetchval("SELECT balance FROM account WHERE id = 0"), Decimal("140.25"))


asyncio.run(one_connection())
asyncio.run(pooled())
