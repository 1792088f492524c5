/**
 * The agent's external tools that this page answers. `agents.py` declares them to the model.
 * A tool can be async, and the model is told what it throws. A reload or a second tab can run it again.
 */
export const browserTools: Record<string, (input: unknown) => unknown> = {
  local_time: () => new Date().toString(),
};
