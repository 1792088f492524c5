// Reading a run through Temporal alone, as docs/reference/wire-contract.md describes.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import {
  ApplicationFailure,
  type Client,
  isGrpcServiceError,
  WithStartWorkflowOperation,
  WorkflowNotFoundError,
} from "@temporalio/client";
import type { Update } from "./view.js";

interface Page {
  items: Update[];
  fragment?: string;
  more: boolean;
}

/** Yields the latest run's updates page by page. At the end it throws unless the run completed. */
export async function* follow(client: Client, id: string, signal: AbortSignal) {
  const { raw, runId, taskQueue } = await client.workflow.getHandle(id).describe();
  const run = raw.workflowExecutionInfo?.firstRunId;
  const read = reader(client, taskQueue, signal);

  // Only Temporal knows that a run is over. The log doesn't say.
  const result = client.withAbortSignal(signal, () => client.workflow.result(id, runId));
  let ended = false;
  const ending = Promise.allSettled([result]).then(() => void (ended = true));

  for (let after = 0; ; ) {
    const wait = !ended;
    const reading = items((skip) => read({ id, run, after, wait, skip }));
    const updates = await (wait ? Promise.race([reading, ending]) : reading);
    if (updates?.length) {
      after = updates[updates.length - 1].offset;
      yield updates;
    } else if (!wait) {
      await result;
      return;
    }
  }
}

/** An update too large for a page comes as fragments of its JSON. */
async function items(read: (skip: number) => Promise<Page>): Promise<Update[]> {
  for (let json = "", skip = 0; ; ) {
    const page = await read(skip);
    if (page.fragment === undefined) return page.items;
    json += page.fragment;
    skip += [...page.fragment].length; // Code points, which `.length` alone doesn't count.
    if (!page.more) return [JSON.parse(json)];
  }
}

/** A reader workflow ends whenever it likes, so each request starts it if need be. */
function reader(client: Client, taskQueue: string, signal: AbortSignal) {
  const workflowId = `perdure-reader-${randomUUID()}`;
  return async (request: object): Promise<Page> => {
    for (;;) {
      const startWorkflowOperation = new WithStartWorkflowOperation("AgentRunReader", {
        workflowId,
        taskQueue: `${taskQueue}-readers`,
        workflowIdConflictPolicy: "USE_EXISTING",
        workflowExecutionTimeout: "1 day",
      });
      startWorkflowOperation.workflowHandle().catch(() => {}); // The update reports it too.
      try {
        return await client.withAbortSignal(signal, () =>
          client.workflow.executeUpdateWithStart("read", {
            args: [request],
            startWorkflowOperation,
          }),
        );
      } catch (error) {
        if (!isPassing(error as Error)) throw error;
        await sleep(1000, undefined, { signal });
      }
    }
  };
}

/** gRPC's CANCELLED, DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED and UNAVAILABLE. */
const PASSING_CODES = [1, 4, 8, 14];

function isPassing(error: Error): boolean {
  const { cause } = error;
  return (
    error instanceof WorkflowNotFoundError ||
    (cause instanceof ApplicationFailure && cause.type === "AcceptedUpdateCompletedWorkflow") ||
    (isGrpcServiceError(cause) && PASSING_CODES.includes(cause.code))
  );
}
