-- {rows} rows in every table that grows. Keys are spread evenly, as digests are, but ascend, which loads fast.
-- The calls are for the tenant acme, which has most of the windows and tokens, and all of the other rows.
-- No seal here is valid, so calls may find their way among these rows but never open one.
SET session_replication_role = replica;  -- skips the checks of foreign keys
CREATE TEMPORARY VIEW seed AS
    SELECT n, key, substr(int8send(n), 1, {prefix}) || key AS root, encode(key, 'hex') AS id,
        now() - interval '100 days' + n * interval '1 second' AS at,
        CASE mod(n, 9) WHEN 0 THEN 'tenant ' || mod(n, 100) ELSE 'acme' END AS tenant,
        jsonb_build_object('id', encode(key, 'hex'), 'tenant', 'acme', 'actor', 'web', 'user', encode(key, 'hex')) AS scope
    FROM generate_series(1, {rows}) AS n,
        LATERAL (SELECT decode(lpad(to_hex(n * (281474976710655 / {rows})), 12, '0') || '00000000000000000000', 'hex')) AS k (key);
CREATE TEMPORARY VIEW ended AS
    SELECT sha256(int4send(n)) AS key, substr(int8send({rows}::bigint + n), 1, {prefix}) || sha256(int4send(n)) AS root,
        now() - interval '1 day' + n * interval '1 ms' AS at
    FROM generate_series(1, {ended}) AS n;

INSERT INTO fencepost.commands (id, state, scope, plan, key_version, fingerprint, lease_end, result, finished_at)
    SELECT id, 'committed', scope, '{{}}', 1, key, at, '1', at FROM seed;
INSERT INTO fencepost.audit SELECT id, scope, 'committed', at FROM seed;
INSERT INTO fencepost.outbox SELECT id, scope, 'seeded', '1', at FROM seed;
INSERT INTO fencepost.counter_charges SELECT id, 1, true, '{{}}', at, '{{}}' FROM seed;

-- Half of the windows are running, and half ended long ago and are pinned by a lockout of two versions.
-- {ended} more have ended and can be pruned. Their aliases fall at random among the others.
-- Roots begin with {prefix} bytes of a transaction's number, as counters.ordered_windows makes them.
INSERT INTO fencepost.counter_windows
    SELECT root, tenant, 'identity.password.change', 'subject', 1, at,
        CASE mod(n, 2) WHEN 0 THEN now() + interval '1 day' ELSE at END, CASE mod(n, 2) WHEN 1 THEN at END
    FROM seed
    UNION ALL SELECT root, 'acme', 'identity.password.change', 'subject', 1, at, at, NULL FROM ended;
INSERT INTO fencepost.counter_aliases SELECT key, 1, root FROM seed UNION ALL SELECT key, 1, root FROM ended;
INSERT INTO fencepost.lockouts
    SELECT root, version, id || version, at, at + interval '1 hour'
    FROM seed, generate_series(1, 2) AS version WHERE mod(n, 2) = 1;

-- Their commands are gone, so they can be pruned.
INSERT INTO fencepost.evidence
    SELECT id || 'e', 'acme', 'captcha', 1, at, at, key, key, key, key, key, int4send(1) || key, 'finalized', id || 'c', 1
    FROM seed;
INSERT INTO fencepost.phone_attempts SELECT id, 1, key, at, '{{}}', key FROM seed;
INSERT INTO fencepost.captcha_winners SELECT id, at FROM seed;
INSERT INTO fencepost.captcha_tokens SELECT key, id, tenant, 'captcha:turnstile:site', 1 FROM seed;

-- Expired, and below the floor.
INSERT INTO fencepost.velocity_journal
    SELECT key, 'app', 'acme', key, 1, '[]', extract(epoch FROM at) * 1000000, 'committed', '[]', n - {rows} - 1, key
    FROM seed;

-- Finished, and older than all due ones, so that a claim that had to step over them would pay for each.
INSERT INTO {journal}
    SELECT id, scope, 6, CASE mod(n, 10) WHEN 0 THEN 'blocked' ELSE 'completed' END, NULL, NULL, at, at, at FROM seed;
INSERT INTO fencepost_issuance_flags SELECT id, 'revoked', at FROM seed WHERE mod(n, 10) = 0;
