from tests.bulk.production import hooked, stocked
from tests.bulk.workshop import shop

__all__ = ["hooked", "shop", "stocked"]
