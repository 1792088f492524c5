"""The routes and the formats of the AI SDK's `useChat` and `useCompletion`."""
