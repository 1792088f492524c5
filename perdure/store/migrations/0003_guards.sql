-- The agents that led to a sub-agent's conversation, outermost first. It is a JSON object, which
-- says of each whether it had guards to pass on.
ALTER TABLE conversations ADD COLUMN callers TEXT NOT NULL DEFAULT '{}';
