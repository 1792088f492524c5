import { useEffect, useState } from "react";
import { type ChatList, listChats } from "./gateway";

/** The agent's chats. They are loaded again when `isListed` says that the current one has joined them. */
export function Chats({ current, isListed }: { current: string; isListed: boolean }) {
  const [list, setList] = useState<ChatList>({ chats: [] });
  const [problem, setProblem] = useState<string>();

  async function load(after?: string) {
    try {
      const page = await listChats(after);
      setList({ ...page, chats: after ? [...list.chats, ...page.chats] : page.chats });
      setProblem(undefined);
    } catch (error) {
      setProblem((error as Error).message);
    }
  }

  useEffect(() => void load(), [isListed]);

  return (
    <nav>
      <h1>Perdure chat</h1>
      <a href="/">New chat</a>
      <h2>Chats</h2>
      {list.chats.map(({ id, title }) => (
        <a key={id} href={`?${new URLSearchParams({ chat: id })}`} aria-current={id === current}>
          {title || "Untitled"}
        </a>
      ))}
      {list.next && <button onClick={() => load(list.next)}>More</button>}
      {problem && <p>{problem}</p>}
    </nav>
  );
}
