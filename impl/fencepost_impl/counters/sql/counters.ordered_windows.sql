-- A bare alias as root scatters windows through the three indexes on roots, so each one that is made or
-- pruned needs pages of its own. A transaction ID in front keeps those made together side by side.
-- It is a trigger so that every process, of any release, names a new window in the same way.
CREATE FUNCTION fencepost.ordered_root() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- A window from before this step keeps its root.
    IF NOT EXISTS (SELECT FROM fencepost.counter_windows WHERE root = NEW.root) THEN
        -- Racers would each choose another root, so they take turns. Each query here has a new snapshot.
        PERFORM pg_advisory_xact_lock(hashtextextended(encode(NEW.root, 'hex'), 0));
        NEW.root := coalesce(
            (SELECT root FROM fencepost.counter_aliases WHERE alias = NEW.root),
            xid8send(pg_current_xact_id()) || NEW.root);
    END IF;
    RETURN NEW;
END $$;

-- Only for a row that is inserted to be locked. A restored one has run, and passes as it is.
CREATE TRIGGER ordered_root BEFORE INSERT ON fencepost.counter_windows
    FOR EACH ROW WHEN (length(NEW.root) = 32 AND NEW.ends_at = 'epoch')
    EXECUTE FUNCTION fencepost.ordered_root();
