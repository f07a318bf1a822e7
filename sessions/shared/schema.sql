CREATE TABLE IF NOT EXISTS stepwind_schema (version INTEGER PRIMARY KEY);

-- Each transaction that changes a space makes its next version, and holds its row meanwhile.
CREATE TABLE IF NOT EXISTS stepwind_spaces (
    name    TEXT COLLATE "C" PRIMARY KEY,
    version BIGINT NOT NULL
);

-- What each version changed. A mode of 0 is a deletion. Rows are only ever added.
CREATE TABLE IF NOT EXISTS stepwind_versions (
    space   TEXT COLLATE "C" NOT NULL,
    path    TEXT COLLATE "C" NOT NULL,
    version BIGINT NOT NULL,
    mode    INTEGER NOT NULL,
    size    BIGINT NOT NULL,
    author  TEXT NOT NULL,
    written BIGINT NOT NULL,
    content BYTEA,
    PRIMARY KEY (space, path, version)
);
CREATE INDEX IF NOT EXISTS stepwind_versions_in_order ON stepwind_versions (space, version);

-- The latest version of each file that exists.
CREATE TABLE IF NOT EXISTS stepwind_files (
    space   TEXT COLLATE "C" NOT NULL,
    path    TEXT COLLATE "C" NOT NULL,
    version BIGINT NOT NULL,
    size    BIGINT NOT NULL,
    PRIMARY KEY (space, path)
);

INSERT INTO stepwind_schema VALUES (1) ON CONFLICT DO NOTHING;
