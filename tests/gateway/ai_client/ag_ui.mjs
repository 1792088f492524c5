// The real AG-UI client. Each line of stdin is a request to make. It prints each event as it
// comes, and then what the client holds.
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";

const print = (value) => console.log(JSON.stringify(value));
const agents = new Map();

for await (const line of createInterface({ input: process.stdin })) {
  const { tab, url, threadId, add, ...parameters } = JSON.parse(line);
  if (!agents.has(tab)) agents.set(tab, new HttpAgent({ url, threadId }));
  const agent = agents.get(tab);
  agent.url = url;
  agent.addMessages(add);
  let error = null;
  await agent
    .runAgent(parameters, { onEvent: ({ event }) => print({ event }) })
    .catch((cause) => (error = cause.message));
  print({ messages: agent.messages, error });
}
