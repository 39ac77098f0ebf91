"""The wire rules about order: of a page's locks (CMD-54), and of events (CMD-55)."""

from fencepost_conformance.api import events
from fencepost_conformance.suites.commands.calls import Run
from fencepost_conformance.suites.commands.waits import final_state


def _commands(history: Run) -> dict[int, str]:
    """The ID that each reservation names, by call."""
    return {
        event.call: event.args["command"]["scope"]["id"]
        for event in history.events
        if isinstance(event, events.Started) and event.op in ("reserve", "execute")
    }


def review_locks(history: Run) -> None:
    """While a page waits for one command's row, the rows of higher IDs must be free."""
    ids = _commands(history)
    pages = {
        e.call for e in history.events if isinstance(e, events.Started) and e.op in ("prune", "anonymise")
    }
    waiting: dict[int, int] = {}  # a page, and whom it waits for, until either moves

    def moved(call: int) -> None:
        for page in [page for page, holder in waiting.items() if call in (page, holder)]:
            del waiting[page]

    def below(call: int) -> set[int]:
        return {page for page, holder in waiting.items() if call in ids and ids[holder] < ids[call]}

    for event in history.events:
        if isinstance(event, events.Faulted):
            moved(event.call)
        elif isinstance(event, events.Answered) and below(event.call):
            history.exercised("CMD-54")
        ran = events.statements([event])
        for statement in ran:
            moved(statement.call)
        for statement in ran:
            if below(statement.call).intersection(statement.behind):
                history.broken.add("CMD-54")
            if statement.call in pages and len(statement.behind) == 1 and statement.behind[0] in ids:
                waiting[statement.call] = statement.behind[0]


def review_events(history: Run) -> None:
    """A drain must not offer an event while one that is certainly older has never been offered."""
    ids, now = _commands(history), 0
    began: dict[str, int] = {}
    unoffered: dict[str, int] = {}  # when each was known to have committed
    offered: set[str] = set()
    due: dict[int, dict[str, int]] = {}  # what was unoffered when each call started
    for event in history.events:
        match event:
            case events.ClockMoved():
                now = event.now
            case events.Started():
                due[event.call] = dict(unoffered)
                if event.call in ids:
                    began.setdefault(ids[event.call], now)
            case events.Answered() if event.call in ids and final_state(event.answer) == "committed":
                unoffered.setdefault(ids[event.call], now)
            case events.Asked(name="publish"):
                batch = {each["id"] for each in event.args["events"]}
                offered |= batch
                youngest = max(began.get(id_, 0) for id_ in batch)
                for id_, committed in due[event.call].items():
                    if id_ not in offered:
                        history.exercised("CMD-55")
                        if committed < youngest:
                            history.broken.add("CMD-55")
