-- The one Temporal namespace whose conversations the store holds under each name. `id` is
-- Temporal's own, which differs between clusters. `address` is only for messages.
CREATE TABLE namespaces (
    name TEXT PRIMARY KEY,
    id TEXT NOT NULL,
    address TEXT NOT NULL
);
