"""An application's life in SQLAlchemy and Alembic, the same on either protocol."""

import datetime as dt
import uuid
from decimal import Decimal
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from sqlalchemy import orm

from checks import has, raises, same

SOLD = dt.datetime(2024, 2, 29, 12, 30, 45)
TOKEN = uuid.UUID("01234567-89ab-cdef-0123-456789abcdef")


class Base(orm.DeclarativeBase):
    pass


class Author(Base):
    __tablename__ = "author"
    id = sa.Column(sa.Integer, primary_key=True)
    name = sa.Column(sa.String(40), nullable=False, comment="pen name")
    token = sa.Column(sa.Uuid)
    books = orm.relationship("Book", back_populates="author", passive_deletes="all", order_by="Book.id")
    __table_args__ = (sa.UniqueConstraint("name", name="author_name"),)


class Book(Base):
    __tablename__ = "book"
    id = sa.Column(sa.BigInteger, primary_key=True)
    author_id = sa.Column(sa.ForeignKey("author.id", ondelete="CASCADE", name="book_author"), nullable=False)
    title = sa.Column(sa.String(80), nullable=False, index=True)
    price = sa.Column(sa.Numeric(8, 2), nullable=False)
    state = sa.Column(sa.Enum("draft", "out", name="book_state"), nullable=False, server_default="draft")
    extra = sa.Column(sa.JSON)
    sold = sa.Column(sa.DateTime)
    author = orm.relationship(Author, back_populates="books")
    __table_args__ = (sa.CheckConstraint("price >= 0", name="book_price"),)


def migrate(engine, message):
    """Lets Alembic write and apply a migration, then requires that it finds nothing more to change."""
    Path("migrations/versions").mkdir(parents=True, exist_ok=True)
    Path("migrations/env.py").write_text(
        "from alembic import context\n"
        "context.configure(**context.config.attributes)\n"
        "with context.begin_transaction(): context.run_migrations()\n")
    Path("migrations/script.py.mako").write_text(
        "from alembic import op\nimport sqlalchemy as sa\n${imports or ''}\n"
        "revision = ${repr(up_revision)}\ndown_revision = ${repr(down_revision)}\n"
        "def upgrade():\n    ${upgrades}\ndef downgrade():\n    ${downgrades}\n")
    alembic(engine, command.revision, message, autogenerate=True)
    alembic(engine, command.upgrade, "head")
    alembic(engine, command.check)


def alembic(engine, action, *args, **options):
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection, "target_metadata": Base.metadata})
        config.set_main_option("script_location", "migrations")
        action(config, *args, **options)


def use_orm(engine):
    with orm.Session(engine) as db:
        ann = Author(name="Ann", token=TOKEN, books=[
            Book(title="One", price=Decimal("10.50"), extra={"lang": "en", "pages": 120}, sold=SOLD),
            Book(title="Two", price=Decimal("4.25"), state="out")])
        db.add_all([ann, Author(name="Zoë", books=[Book(title="Три", price=7)]), Author(name="Idle")])
        db.commit()
        same((ann.id, ann.token), (1, TOKEN))
        same([(b.state, b.sold) for b in ann.books], [("draft", SOLD), ("out", None)])
        totals = (sa.select(Author.name, sa.func.count(Book.id), sa.func.sum(Book.price))
                  .outerjoin(Book).group_by(Author.name).order_by(Author.name))
        same(db.execute(totals).all(), [("Ann", 2, Decimal("14.75")), ("Idle", 0, None), ("Zoë", 1, 7)])
        same(db.scalars(sa.select(Book.title).where(Book.extra["pages"].as_integer() > 100)).all(), ["One"])
        same(db.scalars(sa.select(Author.name).where(~Author.books.any())).all(), ["Idle"])
        page = sa.select(Author).options(orm.joinedload(Author.books)).order_by(Author.id).limit(1).offset(1)
        same([b.title for b in db.scalars(page).unique().one().books], ["Три"])
        with raises(sa.exc.IntegrityError), db.begin_nested():
            db.add(Author(name="Ann"))
        db.get(Book, 1, with_for_update=True).price += 1
        same(db.execute(sa.update(Book).where(Book.price < 8).values(state="out")).rowcount, 2, "rows matched")
        db.execute(sa.delete(Author).where(Author.name == "Zoë"))
        db.commit()
    same(prices(engine), [Decimal("11.50"), Decimal("4.25")])


def prices(engine):
    with engine.connect() as connection:
        return connection.scalars(sa.text("SELECT price FROM book ORDER BY id")).all()


def reflect(engine):
    found = sa.inspect(engine)
    same(sorted(found.get_table_names()), ["alembic_version", "author", "book"])
    same(found.has_table("absent"), False)
    columns = {column["name"]: column for column in found.get_columns("book")}
    same(list(columns), ["id", "author_id", "title", "price", "state", "extra", "sold"])
    same((columns["price"]["type"].precision, columns["price"]["type"].scale), (8, 2))
    same((columns["id"]["autoincrement"], columns["state"]["type"].enums), (True, ["draft", "out"]))
    has(columns["state"]["default"], "'draft'")
    same(found.get_pk_constraint("book")["constrained_columns"], ["id"])
    same([(key["referred_table"], key["options"]) for key in found.get_foreign_keys("book")],
         [("author", {"ondelete": "CASCADE"})])
    same([check["name"] for check in found.get_check_constraints("book")], ["book_price"])
    same([unique["column_names"] for unique in found.get_unique_constraints("author")], [["name"]])
    same(found.get_columns("author")[1]["comment"], "pen name")


def evolve(engine):
    book = Book.__table__
    book.append_column(sa.Column("stock", sa.Integer, nullable=False, server_default="3"))
    book.c.title.type = sa.String(200)
    book.c.price.nullable = True
    sa.Index("book_sold", book.c.sold)
    migrate(engine, "stock")
    with engine.connect() as connection:
        same(connection.scalars(sa.select(book.c.stock)).all(), [3, 3])
    alembic(engine, command.downgrade, "-1")
    columns = {column["name"]: column for column in sa.inspect(engine).get_columns("book")}
    same(("stock" in columns, columns["title"]["type"].length, columns["price"]["nullable"]), (False, 80, False))
    same(prices(engine), [Decimal("11.50"), Decimal("4.25")])


def work(url):
    engine = sa.create_engine(url, pool_pre_ping=True)
    migrate(engine, "start")
    use_orm(engine)
    reflect(engine)
    evolve(engine)
    alembic(engine, command.downgrade, "base")
    same(sa.inspect(engine).get_table_names(), ["alembic_version"])
    engine.dispose()
