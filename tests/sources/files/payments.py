"""The list that many tests save in different ways."""

from datetime import date
from decimal import Decimal

from pydantic import BaseModel


class Payment(BaseModel):
    user_id: int
    name: str
    amount: Decimal
    due: date


PAYMENTS = [
    Payment(user_id=1, name="Zoë Müller", amount=Decimal("1234.5"), due=date(2027, 3, 4)),
    Payment(user_id=2, name="José", amount=Decimal("-7.25"), due=date(2027, 11, 23)),
]
CSV = "user_id,name,amount,due\n1,Zoë Müller,1234.5,2027-03-04\n2,José,-7.25,2027-11-23\n"
