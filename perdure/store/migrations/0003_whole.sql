-- The part of a model call's cost that is known, for a call whose `cost` is null.
ALTER TABLE model_calls ADD COLUMN known_cost DOUBLE PRECISION;
