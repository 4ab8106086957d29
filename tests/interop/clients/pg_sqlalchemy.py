"""SQLAlchemy over psycopg 3: ORM, reflection and Alembic migrations."""
from checks import with_scheme
from sqlalchemy_work import work

work(with_scheme("postgresql+psycopg"))
