import { isToolUIPart } from "ai";
import { useEffect, useEffectEvent, useRef, useState, useSyncExternalStore } from "react";
import { follow, hasEnded, type Message, type Update } from "./gateway";

export const RECONNECT_MS = 2000;

/** Report each of a chat's updates once, from its latest run on. While paused, they wait at the gateway. */
export function useFollow(id: string, isPaused: boolean, onUpdate: (update: Update) => void) {
  const [attempt, setAttempt] = useState(0);
  const report = useEffectEvent(onUpdate);
  const last = useRef<MessageEvent<string>>(undefined);
  // Over HTTP/1.1 a browser has six connections for all its tabs, so a hidden tab gives up its own.
  const isHidden = useSyncExternalStore(onVisibilityChange, () => document.hidden);

  useEffect(() => {
    if (isPaused || isHidden) return;
    const source = follow(id, last.current?.lastEventId);
    let timer: number;
    source.onmessage = (event) => {
      // A run's `end` has no offset of its own, so each new connection repeats it.
      if (event.data !== last.current?.data) report(JSON.parse(event.data));
      last.current = event;
    };
    // An EventSource would reconnect by itself, but it gives up at a proxy's 502.
    source.onerror = () => {
      source.close();
      timer = setTimeout(() => setAttempt(attempt + 1), RECONNECT_MS);
    };
    return () => {
      source.close();
      clearTimeout(timer);
    };
  }, [id, attempt, isPaused, isHidden]);
}

/** Whether an update tells of a change that `messages` don't show. */
export function isNews({ event, input_id, contents = [] }: Update, messages: Message[]) {
  const calls = messages.at(-1)?.parts.filter(isToolUIPart) ?? [];
  if (event) return event.type === "end" || (event.type === "start" && calls.every(hasEnded));
  if (input_id) return !messages.some(({ id }) => id === input_id);
  return contents.some(({ type, id, call_id = id }) => {
    const call = calls.findLast(({ toolCallId }) => toolCallId === call_id);
    return ["function_result", "function_approval_response"].includes(type) && !(call && hasEnded(call));
  });
}

function onVisibilityChange(listener: () => void) {
  document.addEventListener("visibilitychange", listener);
  return () => document.removeEventListener("visibilitychange", listener);
}
