/**
 * The agent's external tools that this page answers. `agents.py` declares them to the model.
 * A tool can be async, and the model is told what it throws. Only a `retry_safe` tool can run again after a reload.
 */
export const browserTools: Record<string, (input: unknown) => unknown> = {
  local_time: () => new Date().toString(),
};
