"""The budget. What is spent, plus the allowances of the open iterations, never passes a cap."""

from decimal import ROUND_DOWN, Decimal

from pydantic import Field

from treadle.protocol.spend import Allowance, Resource, Spend
from treadle.protocol.value import Value

WARN_AT = 0.8
REVIEW_SHARE = Decimal("0.1")
_SMALLEST_COIN = Decimal("1e-9")


class Caps(Value):
    iterations: int
    tokens: int
    cost: Decimal | None
    seconds: float
    iteration_tokens: int
    iteration_cost: Decimal
    """Keeps an allowance small, because a lost host's allowances are charged in full."""
    iteration_seconds: float
    review_share: Decimal = Decimal(0)
    """Of each cap, kept back from the work for its reviewer."""
    spare_tokens: int = 0
    spare_cost: Decimal = Decimal(0)
    """What an allowance holds on top, for calls that miss the cache."""


class Ledger(Value):
    caps: Caps
    spent: Spend = Spend()
    """By finished iterations."""
    allowances: dict[int, Allowance] = Field(default={}, alias="loans")
    """By iteration."""
    shares: dict[int, int] = {}
    """By iteration, how many tries share its allowance, where several do."""
    tight: bool = False
    """A share of the remainder proved too small for a call, so it is now granted whole."""
    exhausted: Resource | None = None
    """Even the whole remainder proved too small."""
    review_owed: bool = False
    """What is kept back for the reviewer may be granted."""
    outdated: tuple[int, ...] = ()
    """The iterations whose allowances were cut from other caps, and so say nothing of what is left."""

    @property
    def free(self) -> Allowance:
        caps, held = self.caps, self.allowances.values()
        share = 0 if self.review_owed else caps.review_share
        for_work = caps.tokens - min(int(caps.tokens * share), caps.iteration_tokens)
        tokens = max(for_work - self.spent.tokens - sum(one.tokens for one in held), 0)
        if caps.cost is None:
            return Allowance(tokens=tokens, cost=None)
        kept_back = min(caps.cost * share, caps.iteration_cost)
        cost = caps.cost - kept_back - self.spent.cost - sum(one.cost or 0 for one in held)
        return Allowance(tokens=tokens, cost=max(cost, Decimal(0)))

    @property
    def out_of(self) -> Resource | None:
        """What has run out for good. Nothing has while an allowance may yet come back unspent."""
        if self.allowances:
            return None
        return self.exhausted or ("tokens" if self.free.tokens == 0 else None) or self._out_of_money

    @property
    def _out_of_money(self) -> Resource | None:
        # A cap of zero is no halt in itself: it allows any agent that costs nothing.
        return "cost" if self.free.cost == 0 and self.caps.cost else None

    @property
    def can_grant(self) -> bool:
        in_use = self.tight and self.allowances
        return not (self.exhausted or in_use or self.free.tokens == 0 or self._out_of_money)

    def is_ample(self, lanes: int) -> bool:
        offer, caps = self.offer(lanes), self.caps
        return offer.tokens >= caps.iteration_tokens and (
            offer.cost is None or offer.cost >= caps.iteration_cost
        )

    def offer(self, free_lanes: int) -> Allowance:
        free, caps, shares = self.free, self.caps, 1 if self.tight else free_lanes
        tokens = min(free.tokens // shares, caps.iteration_tokens + caps.spare_tokens)
        offer = Allowance(
            tokens=tokens, cost=None, limit=caps.iteration_tokens if caps.spare_tokens else None
        )
        if free.cost is None:
            return offer
        share = (free.cost / shares).quantize(_SMALLEST_COIN, ROUND_DOWN) if shares > 1 else free.cost
        return offer.but(cost=min(share, caps.iteration_cost + caps.spare_cost))

    def grant(self, iteration: int, allowance: Allowance) -> "Ledger":
        return self.grant_each(iteration, allowance, tries=1)

    def grant_each(self, iteration: int, allowance: Allowance, tries: int) -> "Ledger":
        cost = allowance.cost and allowance.cost * tries
        whole = allowance.but(tokens=allowance.tokens * tries, cost=cost)
        shares = {number: count for number, count in (self.shares | {iteration: tries}).items() if count > 1}
        return self.but(allowances={**self.allowances, iteration: whole}, shares=shares)

    def share_out(self, iteration: int, wanted: int, least: Allowance) -> tuple["Ledger", int, Allowance]:
        """As many tries as can each have `least`, and the allowance of each. There is always one."""
        rest = self.settle(iteration, Spend())
        for tries in range(1 if self.tight else wanted, 1, -1):
            each = rest.offer(free_lanes=tries)
            if each.tokens >= least.tokens and (each.cost is None or each.cost >= (least.cost or 0)):
                return rest.grant_each(iteration, each, tries), tries, each
        return self, 1, self.allowances[iteration]

    def grant_again(self, iteration: int, used: Spend) -> tuple["Ledger", Allowance]:
        """An allowance for an iteration's next turn. The one that it holds then covers that and `used`."""
        extra = self.settle(iteration, used).but(review_owed=True).offer(free_lanes=1)
        cost = None if extra.cost is None else extra.cost + used.cost
        return self.grant(iteration, extra.but(tokens=extra.tokens + used.tokens, cost=cost)), extra

    def held_back_by_a_cap(self, iteration: int, short_of: Resource | None) -> bool:
        """Whether a refused call was the run's caps at work, and not the limit on one iteration."""
        allowance, tries = self.allowances[iteration], self.shares.get(iteration, 1)
        if iteration in self.outdated or short_of == "pool":
            return short_of is not None
        # What other lanes hold to spare mostly comes back, so none being free does not mean that it is gone.
        alone = len(self.allowances) == 1 or not self.caps.spare_tokens
        if short_of == "tokens":
            return allowance.tokens < tries * self.caps.iteration_tokens or (alone and self.free.tokens == 0)
        if short_of == "cost" and allowance.cost is not None:
            return allowance.cost < tries * self.caps.iteration_cost or (alone and self.free.cost == 0)
        return False

    def settle(self, iteration: int, spend: Spend, short_of: Resource | None = None) -> "Ledger":
        others = {number: allowance for number, allowance in self.allowances.items() if number != iteration}
        shares = {number: tries for number, tries in self.shares.items() if number != iteration}
        settled = self.but(spent=self.spent + spend, allowances=others, shares=shares)
        if iteration in self.outdated:
            return settled.but(outdated=tuple(number for number in self.outdated if number != iteration))
        if "pool" in (short_of, self.exhausted):
            return settled.but(exhausted="pool")
        if short_of is None or not self.held_back_by_a_cap(iteration, short_of):
            return settled
        left = self.free.tokens if short_of == "tokens" else self.free.cost
        had_it_all = not others and left == 0 and iteration not in self.shares
        return settled.but(tight=True, exhausted=short_of if had_it_all else None)

    def under(self, caps: Caps) -> "Ledger":
        """Open iterations keep their allowances. Where a cap is lowered, the meter holds them to it."""
        return self.but(caps=caps, tight=False, exhausted=None, outdated=tuple(self.allowances))

    def write_off(self) -> "Ledger":
        """Charge every allowance in full: the host that could say what was really spent is gone."""
        spent = self.spent
        for number, allowance in self.allowances.items():
            most = (self.caps.iteration_cost + self.caps.spare_cost) * self.shares.get(number, 1)
            cost = most if allowance.cost is None else allowance.cost
            spent += Spend(tokens=allowance.tokens, cost=cost, estimated=True)
        return self.but(spent=spent, allowances={}, shares={}, outdated=())
