-- The masks of every step's record, by the block that they are in. Views hide those bytes.
CREATE TABLE masks (
    block  BLOB    NOT NULL,
    start  INTEGER NOT NULL,
    stop   INTEGER NOT NULL,
    secret INTEGER NOT NULL,
    step   TEXT    NOT NULL REFERENCES steps (id) ON DELETE CASCADE
);
CREATE INDEX masks_by_block ON masks (block, secret, start, stop);
CREATE INDEX masks_by_step ON masks (step);
