"""A Django project's life, the same on either protocol."""

import datetime as dt
import io
import sys
from decimal import Decimal
from pathlib import Path

import django
from django.conf import settings
from django.core.management import call_command
from django.db import IntegrityError, connection, transaction
from django.db.models import Count, F, OuterRef, Subquery, Sum, Window
from django.db.models.functions import Rank, TruncMonth

from checks import has, login, raises, same

MODELS = """
from django.db import models

class Tag(models.Model):
    name = models.SlugField(unique=True)

class Sale(models.Model):
    buyer = models.ForeignKey("auth.User", models.CASCADE)
    item = models.CharField(max_length=40)
    amount = models.DecimalField(max_digits=8, decimal_places=2)
    units = models.PositiveIntegerField(default=1)
    at = models.DateTimeField(db_index=True)
    extra = models.JSONField(default=dict)
    tags = models.ManyToManyField(Tag)
"""


def manage(*args):
    output = io.StringIO()
    call_command(*args, stdout=output)
    return output.getvalue()


def set_up(engine):
    Path("shop").mkdir()
    Path("shop/__init__.py").touch()
    Path("shop/models.py").write_text(MODELS)
    sys.path.insert(0, str(Path.cwd()))
    at = login()
    contrib = ["contenttypes", "auth", "sessions", "sites", "flatpages", "redirects", "admin"]
    settings.configure(
        DATABASES={"default": {"ENGINE": f"django.db.backends.{engine}", "NAME": at["database"], "HOST": at["host"],
                               "PORT": at["port"], "USER": at["user"], "PASSWORD": at["password"]}},
        INSTALLED_APPS=[f"django.contrib.{app}" for app in contrib] + ["shop"],
        PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
        DEFAULT_AUTO_FIELD="django.db.models.BigAutoField", SECRET_KEY="test", SITE_ID=1, TIME_ZONE="UTC")
    django.setup()
    manage("makemigrations", "shop")
    has(manage("migrate"), "auth.0012_alter_user_first_name_max_length... OK", "shop.0001_initial... OK")
    has(manage("migrate"), "No migrations to apply")


def use_orm():
    from django.contrib.auth import authenticate
    from django.contrib.auth.models import Permission, User
    from shop.models import Sale, Tag

    def day(month, number):
        return dt.datetime(2024, month, number, 8, 0, 0, 123456, dt.UTC)

    ann, bob = (User.objects.create_user(name, password="pw") for name in ("ann", "bob"))
    ann.user_permissions.add(Permission.objects.get(codename="add_sale"))
    same(authenticate(username="ann", password="pw").get_all_permissions(), {"shop.add_sale"})
    Sale.objects.bulk_create([
        Sale(buyer=ann, item="Tea", amount="3.50", at=day(1, 5), extra={"gift": True, "ship": {"to": "Oslo"}}),
        Sale(buyer=ann, item="Teapot", amount="20.00", at=day(2, 29)),
        Sale(buyer=bob, item="Café 100%", amount="5.25", at=day(2, 1))])
    sales = Sale.objects.order_by("id")

    def items(**where):
        return [sale.item for sale in sales.filter(**where)]

    sales[0].tags.add(Tag.objects.get_or_create(name="hot")[0])
    same(sales[0].at, day(1, 5))
    same(items(tags__name="hot", extra__ship__to="Oslo", extra__has_key="gift"), ["Tea"])
    same(items(item__icontains="TEA", at__month=2), ["Teapot"])
    same(items(item__endswith="0%", item__regex="^C.f"), ["Café 100%"])
    months = Sale.objects.values(m=TruncMonth("at")).annotate(n=Count("id"), total=Sum("amount")).order_by("m")
    same([(r["m"].month, r["n"], r["total"]) for r in months], [(1, 1, Decimal("3.5")), (2, 2, Decimal("25.25"))])
    same([s.rank for s in sales.annotate(rank=Window(Rank(), order_by="-amount"))], [3, 1, 2])
    latest = Subquery(Sale.objects.filter(buyer=OuterRef("pk")).order_by("-at").values("item")[:1])
    same([u.latest for u in User.objects.annotate(latest=latest).order_by("id")], ["Teapot", "Café 100%"])
    with transaction.atomic():
        rows = list(sales.select_for_update())
        with raises(IntegrityError), transaction.atomic():
            Tag.objects.create(name="hot")
        for units, row in enumerate(rows, 2):
            row.units = units
        same(Sale.objects.bulk_update(rows, ["units"]), 3)
    same(Sale.objects.aggregate(total=Sum(F("amount") * F("units")))["total"], Decimal("88.00"))
    with raises(IntegrityError):
        Sale.objects.create(buyer_id=999, item="Orphan", amount=1, at=day(1, 1))
    same(ann.delete()[1]["shop.Sale"], 2)
    # The sale is loaded before its buyer, so the foreign key must be deferred or switched off.
    manage("dumpdata", "shop.Sale", "auth.User", "--output", "fixture.json")
    bob.delete()
    has(manage("loaddata", "fixture.json"), "Installed 2 object(s)")
    same([(sale.item, sale.buyer.username) for sale in sales.iterator(chunk_size=1)], [("Café 100%", "bob")])


def work(engine):
    set_up(engine)
    use_orm()
    has(manage("inspectdb"), "class ShopSale(models.Model)", "buyer = models.ForeignKey(AuthUser",
        "amount = models.DecimalField(max_digits=8, decimal_places=2)", "extra = models.JSONField()",
        "username = models.CharField(unique=True, max_length=150)", "unique_together = (('sale', 'tag'),)")
    manage("flush", "--no-input")
    from shop.models import Sale, Tag
    same((Sale.objects.count(), Tag.objects.create(name="new").id), (0, 1), "rows and next id after flush")
    manage("migrate", "shop", "zero")
    same([name for name in connection.introspection.table_names() if name.startswith("shop")], [])
