-- The one Temporal namespace whose conversations the store holds under each name. `id` is
-- Temporal's own, which differs between clusters. `address` is only for messages.
CREATE TABLE namespaces (
    name TEXT PRIMARY KEY,
    id TEXT NOT NULL,
    address TEXT NOT NULL
);

-- The task queues whose workers have a payload codec. A worker without one would fail their runs.
CREATE TABLE encoded_queues (
    namespace TEXT NOT NULL,
    task_queue TEXT NOT NULL,
    PRIMARY KEY (namespace, task_queue)
);
