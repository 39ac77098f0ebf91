"""An attempt that is counted in four dimensions."""

from contextlib import ExitStack, contextmanager
from datetime import timedelta

from psycopg_pool import ConnectionPool
from valkey import Valkey

from fencepost_impl.transaction import Database
from fencepost_impl.velocity import Policy, Supervisor, VelocityConfig, VelocityStore
from tests.impl.command_app import KEYS

TENANT = "acme"
LIMIT = 1_000_000_000
POLICY = Policy(
    "login", timedelta(hours=1), dict.fromkeys(["tenant", "network", "device", "identifier"], LIMIT)
)
CONFIG = VelocityConfig(
    namespace="bench", journal_key=b"j" * 32, keys=KEYS, policies=[POLICY], never_used=True
)


def values(name):
    """The worst case for replay: only the tenant's counter is shared between attempts."""
    return {"tenant": TENANT, "network": name, "device": name, "identifier": name}


@contextmanager
def connected(dsn, valkey_url):
    with (
        ConnectionPool(dsn, min_size=1, max_size=1) as pool,
        Valkey.from_url(valkey_url, socket_timeout=60) as client,
    ):
        yield VelocityStore(Database(pool), client, CONFIG)


def recover(store):
    """Step until the lane is activated, and say how many records were replayed."""
    replayed = 0
    while (progress := store.supervise(TENANT, "bench")).did != "activated":
        assert progress.did not in ("renewed", "waiting", "warming"), progress
        replayed += progress.records
    return replayed


def supervised(store):
    """Make the lane healthy, and keep it so until the block ends."""
    recover(store)
    return Supervisor(store, [TENANT]).in_background()


@contextmanager
def attempts(stores):
    def attempt(name):
        assert store.attempt(TENANT, POLICY.name, name, values(name)).allowed

    with connected(*stores) as store:
        yield attempt


@contextmanager
def pyrate(stores):
    """A bucket for each dimension. It counts a bucket's rows at every attempt, so each run starts empty."""
    from pyrate_limiter import Duration, Limiter, PostgresBucket, Rate

    def attempt(name):
        for limiter in limiters:
            # It also refuses while autovacuum or its own clean-up has the table locked.
            assert limiter.try_acquire(name, blocking=False) or limiter.try_acquire(name, timeout=10)

    with ExitStack() as stack:
        limiters = []
        for dimension in POLICY.limits:
            pool = stack.enter_context(ConnectionPool(stores.dsn, min_size=1, max_size=2))
            bucket = PostgresBucket(pool, dimension, [Rate(LIMIT, Duration.HOUR)])
            bucket.flush()
            limiters.append(stack.enter_context(Limiter(bucket)))
        yield attempt
