"""Change the rows that have been due for long enough, oldest first."""

from dataclasses import dataclass
from datetime import timedelta

from fencepost_impl.migrations.runner import needs_tables
from fencepost_impl.transaction import Database, Statement


@dataclass(frozen=True)
class Sweep:
    """A row of `table`, called `r`, is due once its `time` is `least` ago and both conditions hold.

    The change tests again only what another call may have undone since the page was read.
    """

    table: str
    time: str
    lasting: str | None = None  # a condition that stays true once it is
    fleeting: str | None = None  # one that may not
    assignment: str | None = None  # None deletes the row
    least: timedelta = timedelta(0)
    renewable: bool = True  # whether a row's time can move on
    feature: str = "evidence"

    def run(self, database: Database, limit: int, keep: timedelta = timedelta(0)) -> list[str]:
        """Change up to `limit` rows that have been due for `keep`. Gives the IDs that it changed."""
        if limit < 1 or keep < timedelta(0):
            raise ValueError("limit must be at least 1, and the time to keep rows must not be negative")
        table = f"fencepost.{self.table} AS r"
        params: dict[str, object] = {"wait_us": (self.least + keep) // timedelta(microseconds=1)}
        # now() is stale after a lock wait, which can only leave a row for the next sweep.
        old = f"{self.time} <= now() - %(wait_us)s::bigint * interval '1 microsecond'"
        due = _all(self.lasting, self.fleeting, old)
        still_due = _all("id = %(id)s", self.fleeting, old if self.renewable else None)
        select = f"SELECT id FROM {table} WHERE {due} ORDER BY {self.time}, id LIMIT %(limit)s"
        change = f"UPDATE {table} SET {self.assignment}" if self.assignment else f"DELETE FROM {table}"
        with needs_tables([self.feature]):
            (page,) = database.read(Statement(select, params | {"limit": limit}))

        changed = []
        for (id,) in page.rows:
            # One row at a time: a sweep that held several could deadlock with their consumer.
            (result,) = database.write(Statement(f"{change} WHERE {still_due}", params | {"id": id}))
            if result.rowcount:
                changed.append(id)
        return changed

    def exhaust(self, database: Database, batch: int, keep: timedelta = timedelta(0)) -> int:
        """Run until a page changes nothing. Gives how many rows were changed."""
        return sum(map(len, iter(lambda: self.run(database, batch, keep), [])))


def _all(*conditions: str | None) -> str:
    return " AND ".join(filter(None, conditions))
