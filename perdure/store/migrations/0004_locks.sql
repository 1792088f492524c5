-- A row says that some worker is doing work outside the store, which only one may do at a time.
CREATE TABLE locks (
    name TEXT PRIMARY KEY,
    holder TEXT NOT NULL
);
