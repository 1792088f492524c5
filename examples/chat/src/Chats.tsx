import { useEffect, useState } from "react";
import { type ChatList, listChats, type Message } from "./gateway";
import type { Session } from "./useSession";

/** The agent's chats, the most recently active first. On a phone, a button opens the list. */
export function Chats({ session }: { session: Session }) {
  const [list, setList] = useState<ChatList>({ chats: [] });
  const [problem, setProblem] = useState<string>();
  const [isOpen, setIsOpen] = useState(false);

  async function load(after?: string) {
    try {
      const page = await listChats(after);
      setList({ ...page, chats: after ? [...list.chats, ...page.chats] : page.chats });
      setProblem(undefined);
    } catch (error) {
      setProblem((error as Error).message);
    }
  }

  useEffect(() => void load(), []);

  // The page knows of its own chat's activity before the gateway's list does.
  const others = list.chats.filter(({ id }) => id !== session.id);
  const [first] = session.messages;
  const isOnTop = first && (session.hasActed || others.length === list.chats.length);
  const chats = isOnTop ? [{ id: session.id, title: titleOf(first) }, ...others] : list.chats;

  return (
    <nav>
      <header>
        <h1>Perdure chat</h1>
        <button aria-expanded={isOpen} onClick={() => setIsOpen(!isOpen)}>
          Chats
        </button>
        <a className="button" href="/">
          New chat
        </a>
      </header>
      <section aria-label="Chats">
        {chats.map(({ id, title }) => (
          <a key={id} href={`?${new URLSearchParams({ chat: id })}`} aria-current={id === session.id}>
            {title || "Untitled"}
          </a>
        ))}
        {list.next && <button onClick={() => load(list.next)}>More</button>}
        {(problem || !chats.length) && <small>{problem ?? "No chats yet."}</small>}
      </section>
    </nav>
  );
}

function titleOf({ parts }: Message) {
  const text = parts.find((part) => part.type === "text")?.text;
  const names = parts.filter((part) => part.type === "file").map((file) => file.filename);
  return (text ?? names.join(", ")).slice(0, 80);
}
