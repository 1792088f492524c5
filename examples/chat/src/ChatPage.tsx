import { useEffect, useRef, useState } from "react";
import { useStickToBottom } from "use-stick-to-bottom";
import { Chats } from "./Chats";
import { Composer } from "./Composer";
import { MessageView } from "./Message";
import { type Session, useSession } from "./useSession";

export function ChatPage({ id }: { id: string }) {
  const input = useRef<HTMLTextAreaElement>(null);
  // A button that was clicked goes away or is disabled, and would take the focus with it.
  const session = useSession(id, () => input.current?.focus());
  const { scrollRef, contentRef, isAtBottom, scrollToBottom } = useStickToBottom({
    initial: "instant",
    resize: "instant",
  });
  const isEmpty = !session.messages.length && !session.isOutOfDate;

  return (
    <>
      <Chats session={session} />
      <main aria-busy={session.isBusy || session.isOutOfDate}>
        <div role="log" ref={scrollRef}>
          <div ref={contentRef}>
            {isEmpty && <p className="hint">Ask for an email, a document or the time.</p>}
            {session.messages.map((message) => (
              <MessageView key={message.id} message={message} session={session} />
            ))}
            {session.isBusy && <Activity wait={session.wait} />}
          </div>
        </div>
        <footer onSubmit={() => scrollToBottom("instant")}>
          {!isAtBottom && <button onClick={() => scrollToBottom("instant")}>Jump to the end</button>}
          {session.problem && <p role="alert">{session.problem}</p>}
          <Composer session={session} input={input} />
        </footer>
      </main>
    </>
  );
}

/** Says that the agent is working, or counts down to the model's next attempt. */
function Activity({ wait }: Pick<Session, "wait">) {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), 250);
    return () => clearInterval(timer);
  }, []);
  if (!wait || wait.until <= now) return <p role="status">Working…</p>;
  return (
    <p role="status">
      {wait.reason} Trying again in {Math.ceil((wait.until - now) / 1000)} s.
    </p>
  );
}
