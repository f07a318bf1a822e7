-- Where to fetch the memory of the steps whose snapshot is 'remote'. The manifest is the Snapshot itself,
-- so what is fetched later is what was pulled, and trusted, at the time.
CREATE TABLE remote_snapshots (
    step     TEXT    PRIMARY KEY REFERENCES steps (id) ON DELETE CASCADE,
    remote   TEXT    NOT NULL,
    entry    TEXT    NOT NULL,
    manifest BLOB    NOT NULL,
    trusted  INTEGER NOT NULL
);
CREATE TRIGGER remote_on_update AFTER UPDATE OF snapshot ON steps WHEN old.snapshot = 'remote' AND new.snapshot <> 'remote' BEGIN
    DELETE FROM remote_snapshots WHERE step = old.id;
END;
