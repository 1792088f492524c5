import { type DynamicToolUIPart, type FileUIPart } from "ai";
import type { SubmitEvent } from "react";
import { downloadUrl, type Message } from "./gateway";
import { Link, Markdown } from "./Markdown";
import type { Session } from "./useSession";

const FOLD_AT = { characters: 300, lines: 6 };
/** How the result of a question begins, if a message has answered it. The rest is meant for the model. */
const REPLIED = "The user has sent a message";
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
      <Input value={part.input} />
      {part.state === "approval-requested" && isLast ? (
        <fieldset className="row" disabled={!session.canAct}>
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

/** A call's arguments. Each folds by itself, so that a long text doesn't hide an email's address. */
function Input({ value = {} }: { value: unknown }) {
  if (typeof value !== "object" || !value) return <Folded text={asText(value)} />;
  return (
    <dl>
      {Object.entries(value).map(([name, argument]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>
            <Folded text={asText(argument)} />
          </dd>
        </div>
      ))}
    </dl>
  );
}

function Folded({ text = "" }: { text?: string }) {
  if (text.length <= FOLD_AT.characters && text.split("\n").length <= FOLD_AT.lines) return text;
  return (
    <details>
      <summary>
        {text.slice(0, 60).replace(/\s+/g, " ")}… ({text.length.toLocaleString()} characters)
      </summary>
      {text}
    </details>
  );
}

/** A choice or a text in the card answers this question alone. A message answers all that are open. */
function Question({ part, message, session }: Props<DynamicToolUIPart>) {
  const { question, choices } = (part.input ?? {}) as { question?: unknown; choices?: unknown };
  const isOpen = part.state === "input-available" && message === session.messages.at(-1);
  const answer = (text: string) => session.answer(part.toolCallId, text);

  function submit(event: SubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    answer(new FormData(event.currentTarget).get("answer") as string);
  }

  return (
    <form className="card" aria-label="Question" onSubmit={submit}>
      <strong>{asText(question)}</strong>
      {isOpen ? (
        <fieldset className="row" disabled={!session.canAct}>
          {(Array.isArray(choices) ? choices : []).map(asText).map((choice, index) => (
            <button key={index} type="button" onClick={() => answer(choice)}>
              {choice}
            </button>
          ))}
          <span className="row">
            <input name="answer" aria-label="Your answer" placeholder="Your answer" autoComplete="off" required />
            <button>Answer</button>
          </span>
        </fieldset>
      ) : (
        <output>{outcome(part)?.startsWith(REPLIED) ? "Answered below." : outcome(part)}</output>
      )}
    </form>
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
