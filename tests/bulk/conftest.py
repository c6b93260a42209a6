from tests.bulk.workshop import shop

__all__ = ["shop"]
