-- The database's own stamp, to compare with the one beside the packs: a random id, and a count of its commits.
ALTER TABLE upkeep ADD COLUMN id INTEGER NOT NULL DEFAULT 0;
ALTER TABLE upkeep ADD COLUMN commits INTEGER NOT NULL DEFAULT 0;
UPDATE upkeep SET id = random() | 1;

-- The objects that a repair has given up on. A collection stops at any other that is needed and has no row.
CREATE TABLE lost (id BLOB PRIMARY KEY) WITHOUT ROWID;
