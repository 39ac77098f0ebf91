"""Give each provider token at most one winner, under every key that has ever been used."""

from collections.abc import Sequence

from fencepost_impl.commands import Command, Context, Participant, Phase, Vote
from fencepost_impl.commands.participant import Writes
from fencepost_impl.counters.windows import KeyHistory
from fencepost_impl.errors import Refused, Unavailable
from fencepost_impl.evidence.participant import well_formed
from fencepost_impl.keys import KeyRing
from fencepost_impl.transaction import Statement
from fencepost_spec.captcha import TOKEN_PARTICIPANT, Request, Settings
from fencepost_spec.commands import Code

RING = "captcha"

_LOCK_WINNER = """
    INSERT INTO fencepost.captcha_winners AS w (id) VALUES (%s)
    ON CONFLICT (id) DO UPDATE SET claimed_at = w.claimed_at"""
_CLAIMED = "UPDATE fencepost.captcha_winners SET claimed_at = %s WHERE id = %s"
# It locks no tombstone that exists, so pruning may delete them in any order and never deadlock with it.
_CLAIM = """
    INSERT INTO fencepost.captcha_tokens (alias, key_version, winner, tenant, site) VALUES {}
    ON CONFLICT (alias) DO NOTHING"""
_WON = "SELECT alias FROM fencepost.captcha_tokens WHERE winner = %s"


def site_name(provider: str, site: str) -> str:
    return f"captcha:{provider}:{site}"


class TokenVoter(Participant):
    """All that recovery needs of the tokens. It has no keys, so give it only to a `Resolver`."""

    name = TOKEN_PARTICIPANT

    def vote(self, context: Context) -> Vote:
        return Vote.NOT_COMMITTED


class Tokens(TokenVoter):
    """The participant of the issuing command, whose payload is the request. An abort gives no token back."""

    def __init__(self, keys: KeyRing, settings: Settings) -> None:
        self._keys = keys
        self._settings = settings

    def validate(self, command: Command) -> Sequence[str]:
        return ["captcha"] if self.name in command.inputs else ()

    def reserve(self, context: Context, command: Command) -> Phase[Writes]:
        with well_formed():
            request = Request.model_validate(command.payload)
        profile = self._settings.profile(request.profile)
        if profile is None:
            raise Refused(Code.REFUSED)
        id, tenant, site = context.scope.id, context.scope.tenant, site_name(profile.provider, profile.site)
        history = KeyHistory(self._keys, tenant, site, ring=RING)
        # The oldest key's first: every ring that fits has the oldest one in use, so claimants meet there.
        aliases = sorted(self._keys.macs("fencepost.captcha-token", tenant, site, request.token).items())
        params = [value for version, alias in aliases for value in (alias, version, id, tenant, site)]
        claim = Statement(_CLAIM.format(", ".join(["(%s, %s, %s, %s, %s)"] * len(aliases))), params)

        winner = Statement(_LOCK_WINNER, [id])  # which keeps its tombstones from being pruned
        (_, recorded, _, _, won), now = yield [*history.lock(), winner, claim, Statement(_WON, [id])]
        fit = history.fit(recorded.value)
        if fit is None:
            raise Unavailable("the token keys omit, replace or predate a key that has been used")
        if any((alias,) not in won.rows for _, alias in aliases):
            raise Refused(Code.REFUSED)
        return [*history.record(fit), Statement(_CLAIMED, [now, id])]

    take_over = reserve
