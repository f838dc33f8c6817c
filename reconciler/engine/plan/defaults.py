"""The `default` mode: a claim follows the profile until the user sets, changes or deletes its value."""

from reconciler.documents.values import MISSING, same
from reconciler.engine.model.claims import Claim, Mode
from reconciler.engine.model.ledger import Ledger, Tenure
from reconciler.engine.plan.forecast import Forecast
from reconciler.system.errors import Address


class Defaults:
    def __init__(self, claims: list[Claim], forecast: Forecast, ledger: Ledger) -> None:
        self.forecast, self.ledger = forecast, ledger
        self.users_units: set[Address] = set()  # The user has their own version of these.
        present: set[Address] = set()
        gone: set[Address] = set()
        for claim in claims:
            if claim.mode is Mode.DEFAULT and (units := _units_of(claim)):
                if self._is_users(claim):
                    self.users_units.add(units[-1])
                if forecast.value_for(claim) is not MISSING:
                    present.update(units)
                elif claim.location in ledger.entries:
                    gone.update(units)
        self.deleted_units = gone - present  # We wrote these once, and the user has deleted all of each.

    def is_left_to_user(self, claim: Claim) -> bool:
        if self._is_users(claim):
            return True
        # Nothing new goes into a unit that is the user's. The team's key must not be sent to the user's own server.
        units = _units_of(claim)
        is_new = claim.location not in self.ledger.entries and self.forecast.value_for(claim) is MISSING
        return is_new and bool(units) and (units[-1] in self.users_units or not self.deleted_units.isdisjoint(units))

    def _is_users(self, claim: Claim) -> bool:
        entry, live = self.ledger.entries.get(claim.location), self.forecast.value_for(claim)
        if entry and entry.tenure is Tenure.YIELDED:
            return True
        if same(live, claim.value):
            return False
        if entry:
            return not same(live, entry.value)
        return live is not MISSING or self.forecast.value_in_the_way_of(claim.location) is not MISSING


def _units_of(claim: Claim) -> list[Address]:
    return [claim.address[:length] for length in claim.units]
