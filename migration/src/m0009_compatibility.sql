-- The migration that a release must know to use this database. One that only adds leaves it alone,
-- so that the release before can still start during a rolling upgrade.
CREATE TABLE compatibility (
    id INTEGER NOT NULL PRIMARY KEY CHECK (id = 1),
    needs TEXT NOT NULL
);
INSERT INTO compatibility (id, needs) VALUES (1, 'm0009_compatibility');
