import { generateId } from "ai";
import { createRoot } from "react-dom/client";
import { API, ChatPage } from "./ChatPage";

// The chat's id is in the address, so a reload finds the same conversation.
const id = new URLSearchParams(location.search).get("chat") ?? `chat-${generateId()}`;
history.replaceState(null, "", `?${new URLSearchParams({ chat: id })}`);

const root = createRoot(document.getElementById("root")!);
const stored = await fetch(`${API}/${encodeURIComponent(id)}`);
root.render(
  stored.ok ? (
    <ChatPage id={id} stored={await stored.json()} />
  ) : (
    <p role="alert">Can't load the chat ({stored.status}). {await stored.text()}</p>
  ),
);
