"""The `captcha` suite."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from fencepost_conformance.api import START, Bounds, Pick, Request, Simulation, events
from fencepost_conformance.suites.captcha import calls, locks, scripts, tokens
from fencepost_conformance.suites.captcha.calls import BEFORE_RESET, LOGIN, keys
from fencepost_conformance.suites.commands.calls import Json, Pair, Run
from fencepost_conformance.suites.commands.suite import Script
from fencepost_conformance.suites.commands.waits import Caller, Rows
from fencepost_conformance.suites.evidence import records
from fencepost_conformance.suites.evidence.bounds import within
from fencepost_conformance.suites.evidence.calls import INITIATE, carrying, prune
from fencepost_conformance.suites.evidence.suite import EvidenceSuite
from fencepost_model.captcha.model import Captcha
from fencepost_model.captcha.tokens import CLAIMING
from fencepost_model.commands.state import State
from fencepost_spec.evidence import INITIATION, Kind


class CaptchaSuite(EvidenceSuite):
    name = "captcha"
    model = Captcha()
    sample = LOGIN
    optional = (*EvidenceSuite.optional, "prune_tokens", "retire_token_key")

    def settings(self, pick: Pick) -> Json:
        return calls.SETTINGS

    def new_issuance(self, history: Run, n: int, pick: Pick, **replies: Any) -> Request:
        if pick.one_in(6):
            return INITIATE.issue(history, n, **replies)
        request = {
            "token": calls.token(pick((n, n, 1, max(1, n - 1)))),
            "profile": pick(("login", "login", "login", "unscored", "other-site")),
            "context": calls.flow(pick(("pre_auth", "authenticated", "administrator"))),
        }
        report = pick(scripts.DOUBTS) if pick.one_in(8) else None
        return pick((LOGIN, LOGIN, BEFORE_RESET)).issue(history, n, request=request, report=report, **replies)

    def new_command(self, history: Run, n: int, pick: Pick) -> Json:
        command = super().new_command(history, n, pick)
        return carrying(command, calls.counted()) if command["scope"]["operation"] == INITIATION else command

    def needs(self, operation: str) -> Sequence[Kind]:
        return (Kind.CAPTCHA, *super().needs(operation))

    def reconfigure(self, history: Run, pick: Pick) -> Json:
        if pick.one_in(2):
            return super().reconfigure(history, pick)
        return calls.changed(
            history.settings, keys=pick((keys(2, 1), keys(2, 1), keys(3), keys(1, name="b")))
        )

    def pick_pruning(self, history: Run, pick: Pick) -> Request:
        return pick((super().pick_pruning(history, pick), prune("tokens"), calls.retire(pick((1, 1, 2)))))

    def deadlines(self, state: State) -> Iterable[int]:
        yield from super().deadlines(state)
        yield from (at + calls.TOKEN_KEPT for at, _ in CLAIMING.winners(state))

    def bounds(self) -> Sequence[Bounds[State]]:
        def requests(simulation: Simulation[State], actor: int) -> Iterable[Request]:
            request, report = {"token": calls.token(1)}, {"solved_at_us": START}
            return LOGIN.issue(simulation, actor + 1, request=request, report=report), prune("tokens")

        return [within(about="one token, presented by two commands and pruned", calls=requests, max_calls=3)]

    def stages(self, state: State) -> Mapping[Any, str]:
        """Those of a token. Its record's are drawn in the evidence suite."""
        stage = {"pending": "won", "committed": "earned a record", "aborted": "spent on nothing"}
        winners = CLAIMING.tables(state).tombstones
        return {token: stage[state.commands[winner.command].state] for token, winner in winners.items()}

    def tours(self) -> Iterable[Script]:
        return [*scripts.TOURS, *tokens.TOURS, locks.neighbours, *self.record_tours()]

    def openings(self) -> Sequence[Script]:
        return [scripts.ready_to_reset, tokens.rotated, *self.for_sample(*records.OPENINGS)]

    def races(self) -> Iterable[Callable[[Run], Pair]]:
        return [
            tokens.one_token_twice,
            *self.for_sample(records.two_consumers),
            scripts.two_resets,
            tokens.pruning_and_claiming,
            tokens.retiring_and_claiming,
        ]

    def rows(self, caller: Caller) -> Rows | None:
        return locks.rows(caller)

    def secrets(self) -> Iterable[str]:
        return (*super().secrets(), calls.TOKEN_SECRET)

    def review(self, history: Run) -> None:
        super().review(history)
        if _passed_after_a_denial(history):
            history.exercised("CAP-07")


def _passed_after_a_denial(history: Run) -> bool:
    """Whether some ID and token that the provider's reply had denied were issued later."""
    asked: dict[int, tuple[str, str]] = {}
    denied = set()
    for event in history.events:
        if isinstance(event, events.Asked) and event.name == "captcha":
            asked[event.call] = event.args["id"], event.args["token"]
        elif isinstance(event, events.Answered) and event.call in asked:
            if event.answer == {"error": "denied"}:
                denied.add(asked[event.call])
            elif "reference" in event.answer.get("ok", {}) and asked[event.call] in denied:
                return True
    return False
