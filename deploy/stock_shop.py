"""Gives the demo's app its tables and some rows, so that the compose stack has work to try."""

import os

from sqlalchemy import create_engine
from sqlalchemy.dialects.postgresql import insert

from corral.starter.demo.shop import Base, Customer, Product

with create_engine(os.environ["CORRAL_DATABASE_URL"]).begin() as connection:
    Base.metadata.create_all(connection)
    products = [{"id": n, "name": f"Product {n}", "price": 100} for n in range(1, 10_001)]
    connection.execute(insert(Product).on_conflict_do_nothing(), products)
    connection.execute(insert(Customer).on_conflict_do_nothing(), [{"id": 1}, {"id": 2}])
