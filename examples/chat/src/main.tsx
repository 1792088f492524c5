import { generateId } from "ai";
import { createRoot } from "react-dom/client";
import { ChatPage } from "./ChatPage";

// The chat's id is in the address, so a reload finds the same conversation.
const id = new URLSearchParams(location.search).get("chat") || `chat-${generateId()}`;
history.replaceState(null, "", `?${new URLSearchParams({ chat: id })}`);

createRoot(document.getElementById("root")!).render(<ChatPage id={id} />);
