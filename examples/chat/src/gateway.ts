import { DefaultChatTransport, type InferUIMessageChunk, type UIMessage } from "ai";
import { browserTools } from "./browserTools";

const AGENT = "/agents/assistant";

export type Message = UIMessage<
  { error?: { kind: string; message: string }; finishReason?: string; interrupted?: boolean },
  {
    file: { name: string; url?: string };
    error: { message?: string };
    retry: { message: string; delay: number };
    throttled: { delay: number };
    handed_over: { call_id: string };
    tool_progress: { call_id: string; data: unknown };
  }
>;
export type ChatList = { chats: { id: string; title?: string }[]; next?: string };
export type Chunk = InferUIMessageChunk<Message>;
export type Update = {
  event?: { type: string; call_id?: string; data?: unknown };
  input_id?: string;
  contents?: { type: string; id?: string; call_id?: string }[];
};

export const hasEnded = (call: { state: string }) => call.state.startsWith("output-");

/** A request that the gateway refused or never got, with a reason to show to the user. */
export class RequestError extends Error {
  constructor(
    readonly kind = "unreachable",
    message = "The server can't be reached. Try again in a moment.",
  ) {
    super(message);
  }
}

async function request(url: RequestInfo | URL, init?: RequestInit) {
  const response = await fetch(url, init).catch((error) => {
    throw init?.signal?.aborted ? error : new RequestError();
  });
  if (response.ok) return response;
  const failure = await response.json().catch(() => ({})); // A proxy's answer is not JSON.
  throw new RequestError(failure.kind, failure.message);
}

const chatPath = (id: string) => `${AGENT}/chat/${encodeURIComponent(id)}`;
const runPath = (id: string) => `/runs/${encodeURIComponent(id)}`;

export const downloadUrl = (id: string, file: string) => `${runPath(id)}/download?${new URLSearchParams({ file })}`;

export async function readChat(id: string, signal: AbortSignal): Promise<Message[]> {
  return (await request(chatPath(id), { signal })).json();
}

export async function listChats(after?: string): Promise<ChatList> {
  return (await request(`${AGENT}/chats?${new URLSearchParams(after ? { after } : {})}`)).json();
}

export function cancel(id: string) {
  const headers = { "Content-Type": "application/json" };
  return request(`${runPath(id)}/cancel`, { method: "POST", headers, body: JSON.stringify({ keep_text: true }) });
}

/** The updates of all of a chat's runs, whoever starts them, past the offset `after`. */
export function follow(id: string, after?: string) {
  return new EventSource(`${runPath(id)}/updates?${new URLSearchParams({ follow: "true", ...(after && { after }) })}`);
}

/** `awaited` gives the id of the message whose answer the page lacks. `onChunk` sees all that streams, in order. */
export function chatTransport(awaited: () => string | undefined, onChunk: (chunk: Chunk) => void) {
  class Transport extends DefaultChatTransport<Message> {
    protected processResponseStream(body: ReadableStream<Uint8Array>) {
      return super.processResponseStream(body).pipeThrough(
        new TransformStream({
          transform(chunk, controller) {
            onChunk(chunk as Chunk);
            controller.enqueue(chunk);
          },
        }),
      );
    }
  }
  const clientTools = Object.keys(browserTools);
  return new Transport({
    api: `${AGENT}/chat?retries=reset`,
    fetch: request,
    // Perdure has the history, so only the end of it needs to travel.
    prepareSendMessagesRequest: ({ id, messages, trigger, messageId, body }) => ({
      body: { ...body, id, messages: messages.slice(-1), trigger, messageId, clientTools },
    }),
    prepareReconnectToStreamRequest: ({ id }) => {
      const query = new URLSearchParams({ retries: "reset" });
      // Ask for the answer by name, since its run may have ended in the meantime.
      const question = awaited();
      if (question) query.set("answer_to", question);
      return { api: `${chatPath(id)}/stream?${query}` };
    },
  });
}
