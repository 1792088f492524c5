// A ticket service in front of the support agent. It has no login, so it listens on loopback.

import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json, text } from "node:stream/consumers";
import { Client, Connection, WorkflowNotFoundError } from "@temporalio/client";
import { follow } from "./follow.js";
import { View } from "./view.js";

const { TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE, PERDURE_TASK_QUEUE, PORT } = process.env;
const connection = await Connection.connect({ address: TEMPORAL_ADDRESS ?? "127.0.0.1:7233" });
const client = new Client({ connection, namespace: TEMPORAL_NAMESPACE ?? "default" });

async function handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const [, ticket, part] = request.url?.match(/^\/tickets\/([\w-]+)\/(\w+)$/) ?? [];
  const id = `ticket-${ticket}`;
  switch (`${request.method} ${part}`) {
    case "POST messages":
      // This joins the run under way, or else starts the conversation's next turn.
      await client.workflow.signalWithStart("AgentRun", {
        workflowId: id,
        taskQueue: PERDURE_TASK_QUEUE ?? "perdure",
        args: [{ agent: "support", session: true }],
        signal: "inject",
        signalArgs: [await text(request)],
      });
      break;
    case "POST decisions":
      // Unlike the `approve` signal, the update refuses a call id that isn't waiting.
      await client.workflow.getHandle(id).executeUpdate("decide", { args: [await json(request)] });
      break;
    case "GET reply": {
      const view = new View();
      const left = new AbortController();
      response.on("close", () => left.abort());
      for await (const updates of follow(client, id, left.signal)) {
        for (const update of updates) view.add(update);
        response.write(`${JSON.stringify(view)}\n`);
      }
      break;
    }
    default:
      response.statusCode = 404;
  }
  response.end();
}

const server = createServer((request, response) => {
  handle(request, response).catch((error: Error) => {
    if (!response.headersSent) {
      response.statusCode = error instanceof WorkflowNotFoundError ? 404 : 400;
    }
    const { message } = error.cause instanceof Error ? error.cause : error;
    response.end(`${JSON.stringify({ error: message })}\n`);
  });
});
server.listen(Number(PORT ?? 3000), "127.0.0.1", () => {
  console.log(`Listening on http://127.0.0.1:${(server.address() as AddressInfo).port}`);
});
