"""Whom a claim may wait for, as "Locks" in the specification says, and the tour that puts it to the test."""

from fencepost_conformance.suites.captcha.calls import LOGIN, configure, keys, retire
from fencepost_conformance.suites.captcha.tokens import reusing
from fencepost_conformance.suites.commands.calls import Run, stall_at_commit
from fencepost_conformance.suites.commands.waits import Caller, Rows
from fencepost_conformance.suites.evidence import locks
from fencepost_conformance.suites.evidence.calls import stall_in_reservation
from fencepost_model.captcha.tokens import Site
from fencepost_spec import captcha


def rows(caller: Caller) -> Rows | None:
    if caller.op == "retire_token_key":
        return Rows(caller.args["tenant"]).plus(Site(*(caller.args[name] for name in Site._fields)))
    of_evidence, site = locks.rows(caller), _site(caller)
    if of_evidence is None or site is None:
        return of_evidence
    claim = Rows(site.tenant, shared=of_evidence.shared)
    claim = claim.plus(("command", caller.id), (site, caller.args["request"]["token"]))
    recorded = any(_recorded(other, site, caller) for other in caller.earlier)
    return claim.plus(shared=(site,)) if recorded else claim.plus(site)


def _site(caller: Caller) -> Site | None:
    """Where the call would claim a token."""
    if caller.op != "issue" or caller.scope["operation"] != captcha.ISSUE:
        return None
    for profile in caller.settings["captcha"]["profiles"]:
        if profile["name"] == caller.args["request"]["profile"]:
            return Site(caller.scope["tenant"], profile["provider"], profile["site"])
    return None


def _recorded(earlier: Caller, site: Site, caller: Caller) -> bool:
    """Whether the earlier call is known to have written this caller's ring to the site's key history."""
    same_ring = earlier.settings["captcha"]["keys"] == caller.settings["captcha"]["keys"]
    issued = earlier.alone and _site(earlier) == site and "reference" in (earlier.answer or {}).get("ok", {})
    return same_ring and issued


def neighbours(history: Run) -> None:
    """A claim stalls, and then a retirement. Neither holds up other sites, and the claim no other token."""
    for actor in (0, 1):
        history.call(actor, configure(history, keys=keys(2, 1)))
    history.call(0, LOGIN.issue(history, 2))
    stall_in_reservation(history, 0, LOGIN.issue(history))
    for request in (
        LOGIN.issue(history, 3),
        reusing(history, 4, "globex"),
        reusing(history, 5, profile="other-site"),
    ):
        history.call(1, request)
    history.finish(0)
    stall_at_commit(history, 2, retire())
    for n, (tenant, profile) in enumerate((("globex", "login"), ("acme", "other-provider")), 6):
        history.call(1, LOGIN.issue(history, n, scope={"tenant": tenant}, request={"profile": profile}))
