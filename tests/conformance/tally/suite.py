"""The smallest suite that has locks, a clock and a caller's transaction."""

import shlex
import sys
from pathlib import Path

from fencepost_conformance.driver import DriverCommand
from fencepost_conformance.suite import Request, Suite
from fencepost_model.core import Model, Ok, Step

PAGE = """
Common requirements that apply: GEN-01, GEN-02, GEN-03, GEN-04, GEN-05, GEN-06, GEN-07, GEN-11.

### TAL-01 Adding counts
`add` MUST raise the count by one.

*Why:* it is a counter.

### TAL-02 Reading is current
`read` MUST return the count.

*Why:* it is a counter.

### TAL-03 The time follows the lock
`add` MUST read the time after any lock wait.

*Why:* the wait may be long.
"""


def driver(*flags):
    return DriverCommand(shlex.join([sys.executable, str(Path(__file__).with_name("driver.py")), *flags]))


def add(key="a"):
    return Request("add", {"key": key})


def read(key="a"):
    return Request("read", {"key": key})


class TallyModel(Model):
    def start(self, config):
        return frozendict(a=0, b=0)

    def step(self, state, now, call):
        key = call.args["key"]
        if call.op == "read":
            return Step(state, Ok(state[key]), ("TAL-02",))
        answer = Ok({"count": state[key] + 1, "at": now})
        return Step(state | {key: state[key] + 1}, answer, ("TAL-01", "TAL-03"), after_locks="TAL-03")


class TallySuite(Suite):
    name = "tally"
    model = TallyModel()
    optional = ("begin",)
    examples = 30

    def page(self):
        return PAGE

    def choose(self, history, actor, pick):
        control = pick(("commit", "rollback")) if history.in_transaction(actor) else "begin"
        return pick((add(), add(), add("b"), read(), Request(control)))

    def conclude(self, history):
        history.call(0, read("a"))
        history.call(0, read("b"))

    def races(self):
        return [lambda history: (add(), add())]

    def tours(self):
        return [lambda history: [history.call(0, r) for r in (Request("begin"), add(), Request("commit"))]]


SUITE = TallySuite()
