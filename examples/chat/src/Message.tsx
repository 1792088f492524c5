import { type DynamicToolUIPart, type FileUIPart, generateId } from "ai";
import { downloadUrl, type Message } from "./gateway";
import { Link, Markdown } from "./Markdown";
import type { Session } from "./useSession";

const CUT_OFF: Record<string, string> = {
  length: "The answer was cut off at the model's output limit.",
  "content-filter": "The answer was cut off by a content filter.",
};

export function MessageView({ message, session }: { message: Message; session: Session }) {
  const { error, finishReason = "", interrupted } = message.metadata ?? {};
  const wasStopped = interrupted || error?.kind === "cancelled";
  return (
    <>
      <article className={message.role}>
        {message.parts.map((part, index) => (
          <Part key={index} part={part} message={message} session={session} />
        ))}
      </article>
      {wasStopped && <small>Stopped.</small>}
      {CUT_OFF[finishReason] && <small>{CUT_OFF[finishReason]}</small>}
      {error && !wasStopped && <p role="alert">{error.message}</p>}
    </>
  );
}

type Props<P> = { part: P; message: Message; session: Session };

function Part({ part, message, session }: Props<Message["parts"][number]>) {
  switch (part.type) {
    case "text":
      return message.role === "user" ? <p>{part.text}</p> : <Markdown text={part.text} />;
    case "reasoning":
      return (
        <details open={part.state === "streaming"} hidden={!part.text}>
          <summary>Reasoning</summary>
          <Markdown text={part.text} />
        </details>
      );
    case "dynamic-tool":
      if (part.toolName === "ask_user") return <Question part={part} message={message} session={session} />;
      return <ToolCall part={part} message={message} session={session} />;
    case "file":
      return <Attachment file={part} />;
    case "data-file":
      if (part.data.url) return <Link href={part.data.url}>{part.data.name}</Link>;
      return (
        <a href={downloadUrl(session.id, part.id!)} download>
          Download {part.data.name}
        </a>
      );
    case "source-url":
      return (
        <small>
          Source: <Link href={part.url}>{part.title ?? part.url}</Link>
        </small>
      );
    case "data-error":
      return <p role="alert">{part.data.message}</p>;
  }
}

/** Only a file that came with its bytes is previewed, so that nothing loads from another site. */
export function Attachment({ file }: { file: FileUIPart }) {
  const name = file.filename ?? file.mediaType;
  if (file.url.startsWith("data:image/")) return <img src={file.url} alt={name} />;
  if (!file.url.startsWith("data:")) return <Link href={file.url}>{name}</Link>;
  return (
    <a href={file.url} download={file.filename ?? ""}>
      {name}
    </a>
  );
}

function ToolCall({ part, message, session }: Props<DynamicToolUIPart>) {
  const isLast = message === session.messages.at(-1);
  return (
    <section className="card" aria-label={part.toolName}>
      <strong>{part.toolName}</strong>
      <pre>{asText(part.input)}</pre>
      {part.state === "approval-requested" && isLast ? (
        <fieldset className="row" disabled={session.isBusy}>
          <button className="primary" onClick={() => session.decide(part.approval.id, true)}>
            Approve
          </button>
          <button onClick={() => session.decide(part.approval.id, false)}>Deny</button>
        </fieldset>
      ) : (
        <output>{outcome(part) ?? asText(session.progress[part.toolCallId] ?? "Waiting…")}</output>
      )}
    </section>
  );
}

/** The user's next message is the answer, whether it is typed or chosen. */
function Question({ part, message, session }: Props<DynamicToolUIPart>) {
  const { question, choices } = (part.input ?? {}) as { question?: unknown; choices?: unknown };
  const isOpen = part.state === "input-available" && message === session.messages.at(-1);
  const answer = (text: string) => session.send({ id: generateId(), text, files: [] });
  return (
    <section className="card" aria-label="Question">
      <strong>{asText(question)}</strong>
      {isOpen && (
        <fieldset className="row" disabled={session.isBusy}>
          {(Array.isArray(choices) ? choices : []).map(asText).map((choice, index) => (
            <button key={index} onClick={() => answer(choice)}>
              {choice}
            </button>
          ))}
          <small>Type your answer below.</small>
        </fieldset>
      )}
    </section>
  );
}

function outcome(part: DynamicToolUIPart) {
  if (part.state === "output-available") return asText(part.output);
  if (part.state === "output-error") return `Failed: ${part.errorText}`;
  if (part.state === "output-denied") return "Denied";
  if (part.state === "approval-responded") return part.approval.approved ? "Approved" : "Denied";
}

function asText(value: unknown) {
  return typeof value === "string" ? value : JSON.stringify(value, null, 2);
}
