"""Compare what the workers were told with what the stores hold in the end."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from fencepost_spec import captcha, evidence
from tests.whole_app import LIMIT

# What a sound library may say to a sound caller while workers and servers die.
_EXPECTED_REFUSALS = {
    *("conflict", "denied", "forbidden", "lease_lost", "refused"),
    *("in_doubt", "not_counted", "superseded", "unhealthy"),
}
_DEADLOCK = "40P01"


@dataclass
class Findings:
    kills: Counter
    notes: dict  # see `Jobs`
    effects: list  # ID, subject, result, microseconds
    audited: dict  # the scope of each committed command
    records: dict  # the issuance journal
    lockouts: dict  # for each user whose lockout was acknowledged
    attempts: dict  # the velocity journal, for each acknowledged attempt
    counts: dict  # velocity's, for each subject
    unsettled: list


def problems(found):
    checks = {"lost": _lost, "doubled": _doubled, "exceeded": _exceeded, "unsettled": _unsettled, "odd": _odd}
    return sorted({f"{name}: {problem}" for name, check in checks.items() for problem in check(found)})


def missing_outcomes(notes):
    """A run in which one of these never happened has not tested it."""
    committed = {id.rpartition("-")[0] for id, _ in notes["committed"]}
    denied = {id.rpartition("-")[0] for id, reason in notes["aborted"] if reason == "denied"}
    outcomes = {
        **{
            f"a committed {kind}": kind in committed
            for kind in ("order", "counted", "phone_reset", "completion", "captcha")
        },
        **{f"a note of {what}": notes[what] for what in ("published", "deferred", "locked", "event")},
        "a counter's denial": "counted" in denied,
        "a lockout's denial": "lockout" in denied,
        "a phone number's denial": ("phone", "denied") in notes["refused"],
        "a refusal of spent evidence": ("phone", "refused") in notes["refused"],
        "a refusal of a spent CAPTCHA": ("captcha", "refused") in notes["refused"],
        "a velocity denial": any(not allowed for _, (_, _, allowed) in notes["verdict"]),
    }
    return [outcome for outcome, seen in outcomes.items() if not seen]


def _lost(found):
    notes, results = found.notes, {(id, result) for id, _, result, _ in found.effects}
    done, delivered = {id for id, _ in results}, {id for id, _ in notes["event"]}
    yield from (f"the effect of {id}" for id, result in notes["committed"] if (id, result) not in results)
    yield from (f"the abort of {id}" for id, _ in notes["aborted"] if id in done)
    yield from (f"the audit record of {id}" for id in done - found.records.keys() - found.audited.keys())
    yield from (f"the event of {id}" for id in found.audited.keys() - delivered)
    yield from (f"the command behind the event of {id}" for id in delivered - found.audited.keys())
    for id, (created, revision) in notes["saved"]:
        record = found.records.get(id)
        if record is None or record.created_at_ms != created or record.revision < revision:
            yield f"revision {revision} of {id}"
    yield from (f"the publication of {id}" for id in found.records.keys() - done)
    yield from (f"the lockout of {user}" for user, told in notes["locked"] if found.lockouts[user] != told)
    for id, _ in (*notes["phone_reset"], *notes["captcha"]):
        if id not in found.audited:
            yield f"the issuance of {id}"

    for id, (subject, count, _) in notes["verdict"]:
        if found.attempts[id] is None or found.attempts[id].outcome != "committed":
            yield f"the journal record of {id}"
        if found.counts[subject] < count:
            yield f"a count of {subject}"
    told = {(id, subject, count) for id, (subject, count, _) in notes["verdict"]}
    yield from (f"count {n} of {who} was given twice" for who, n in _over(1, (each[1:] for each in told)))


def _doubled(found):
    notes = found.notes
    yield from (f"the effect of {id}" for id in _over(1, (id for id, *_ in found.effects)))
    yield from (
        f"the acknowledged publication of {id}" for id in _over(1, (id for id, _ in notes["published"]))
    )
    spent = (
        subject for _, subject, *_ in found.effects if subject.startswith(("phone-", "grant-", "token-"))
    )
    yield from (f"the use of {id}" for id in _over(1, spent))
    yield from (f"the winner of {token}" for token in _over(1, _flows(found, captcha.ISSUE)))
    locked = (s["user"] for s in found.audited.values() if s["operation"].endswith("start-lockout"))
    yield from (f"version 1 of the lockout of {user}" for user in _over(1, locked))
    for what in ("phone_reset", "captcha", "verdict"):
        answers = {(id, str(value)) for id, value in notes[what]}
        yield from (f"the answer to {id}" for id in _over(1, (id for id, _ in answers)))

    # An attempt in doubt may be in a later attempt's snapshot, and be assumed by a recovery as well.
    most, answered = defaultdict(int), {id for id, _ in notes["verdict"]}
    for id, subject in set(notes["attempting"]):
        most[subject] += 1 if id in answered else 2
    yield from (f"a count of {subject}" for subject, count in found.counts.items() if count > most[subject])


def _exceeded(found):
    users = (subject for _, subject, *_ in found.effects if subject.startswith("user-"))
    allowed = {(id, subject) for id, (subject, _, allowed) in found.notes["verdict"] if allowed}
    for names in (users, _flows(found, evidence.ISSUE), (subject for _, subject in allowed)):
        yield from (f"the limit of {name}" for name in _over(LIMIT, names))
    starts = {user: told["start_us"] for user, told in found.notes["locked"]}
    yield from (f"the lockout of {user}" for _, user, _, at in found.effects if at > starts.get(user, at))


def _unsettled(found):
    yield from found.unsettled
    yield from (line for line, _ in found.notes["stuck"])
    yield from (
        f"{id} is {record.phase}" for id, record in found.records.items() if record.phase != "completed"
    )


def _odd(found):
    notes = found.notes
    yield from (f"never saw {outcome}" for outcome in missing_outcomes(notes))
    yield from (f"{who}: {what}" for who, what in notes["surprise"])
    yield from (
        f"{kind} was refused as {code}" for kind, code in notes["refused"] if code not in _EXPECTED_REFUSALS
    )
    for kind, (error, sqlstate, transient) in notes["failed"]:
        if sqlstate == _DEADLOCK or not transient:
            yield f"{kind} failed with {error}, SQLSTATE {sqlstate}"


def _flows(found, operation):
    return (scope["flow"] for scope in found.audited.values() if scope["operation"] == operation)


def _over(limit, names):
    return [name for name, count in Counter(names).items() if count > limit]
