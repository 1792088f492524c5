import { useEffect, useEffectEvent, useState, useSyncExternalStore } from "react";
import { follow, type Update } from "./gateway";

export const RECONNECT_MS = 2000;

/** Report a chat's updates. Every connection begins with the whole of the latest run. */
export function useFollow(id: string, onUpdate: (update: Update) => void) {
  const [attempt, setAttempt] = useState(0);
  const report = useEffectEvent(onUpdate);
  // Over HTTP/1.1 a browser has six connections for all its tabs, so a hidden tab gives up its own.
  const isHidden = useSyncExternalStore(onVisibilityChange, () => document.hidden);

  useEffect(() => {
    if (isHidden) return;
    const source = follow(id);
    let timer: number;
    source.onmessage = ({ data }) => report(JSON.parse(data));
    // An EventSource would reconnect by itself, but it gives up at a proxy's 502.
    source.onerror = () => {
      source.close();
      timer = setTimeout(() => setAttempt(attempt + 1), RECONNECT_MS);
    };
    return () => {
      source.close();
      clearTimeout(timer);
    };
  }, [id, attempt, isHidden]);
}

function onVisibilityChange(listener: () => void) {
  document.addEventListener("visibilitychange", listener);
  return () => document.removeEventListener("visibilitychange", listener);
}
