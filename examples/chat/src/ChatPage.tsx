import { useChat } from "@ai-sdk/react";
import { DefaultChatTransport, type UIMessage } from "ai";
import type { SubmitEvent } from "react";
import { Part } from "./Part";

export const API = "/agents/assistant/chat";

// Not the SDK's own predicate, which also waits for calls that need no approval.
function allAreDecided({ messages }: { messages: UIMessage[] }) {
  const states = (messages.at(-1)?.parts ?? []).map((part) => "state" in part && part.state);
  return states.includes("approval-responded") && !states.includes("approval-requested");
}

export function ChatPage({ id, stored }: { id: string; stored: UIMessage[] }) {
  const chat = useChat({
    id,
    messages: stored,
    resume: true,
    sendAutomaticallyWhen: allAreDecided,
    transport: new DefaultChatTransport({
      api: `${API}?retries=reset`,
      // Perdure has the history, so only the last message needs to travel.
      prepareSendMessagesRequest: ({ messages, trigger, messageId }) => ({
        body: { id, messages: messages.slice(-1), trigger, messageId },
      }),
      prepareReconnectToStreamRequest: (): { api: string } => {
        const query = new URLSearchParams({ retries: "reset" });
        // Ask for the missing answer by name, since its run may have ended in the meantime.
        const question = chat.messages.at(-1);
        if (question?.role === "user") query.set("answer_to", question.id);
        return { api: `${API}/${encodeURIComponent(id)}/stream?${query}` };
      },
    }),
  });
  const [last, decide] = [chat.messages.at(-1), chat.addToolApprovalResponse];
  const busy = chat.status === "submitted" || chat.status === "streaming";

  function send(event: SubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = event.currentTarget;
    const text = (form.elements.namedItem("text") as HTMLInputElement).value;
    const files = (form.elements.namedItem("files") as HTMLInputElement).files!;
    if (busy || !(text.trim() || files.length)) return;
    chat.sendMessage(text.trim() ? { text, files } : { files });
    form.reset();
  }

  // `chat.stop` would only drop the connection. A cancel ends the run, and with it the stream.
  const stop = () => fetch(`/runs/${encodeURIComponent(id)}/cancel`, { method: "POST" });

  return (
    <main aria-busy={busy}>
      <header>
        <h1>Perdure chat</h1>
        <a href="/">New chat</a>
      </header>
      {chat.messages.map((message) => (
        <article key={message.id} className={message.role}>
          {message.parts.map((part, index) => (
            <Part key={index} part={part} decide={message === last ? decide : undefined} />
          ))}
        </article>
      ))}
      {chat.error && <p role="alert">{chat.error.message}</p>}
      <form onSubmit={send}>
        <input name="text" aria-label="Message" placeholder="Message" autoComplete="off" autoFocus />
        <input name="files" aria-label="Files" type="file" multiple />
        <button type="button" disabled={busy || !last} onClick={() => chat.regenerate()}>
          Regenerate
        </button>
        <button type="button" disabled={!busy} onClick={stop}>
          Stop
        </button>
        <button disabled={busy}>Send</button>
      </form>
    </main>
  );
}
