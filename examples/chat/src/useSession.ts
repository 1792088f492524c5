import { useChat } from "@ai-sdk/react";
import { type FileUIPart, isToolUIPart } from "ai";
import { useEffect, useEffectEvent, useRef, useState } from "react";
import { browserTools } from "./browserTools";
import { cancel, chatTransport, type Chunk, hasEnded, type Message, readChat, RequestError } from "./gateway";
import { isNews, RECONNECT_MS, useFollow } from "./useFollow";

const REPLAY_MS = 1000;
const HANDED_OVER = "Started in another tab, or before a reload. Send a message to go on without it.";

export type Draft = { id: string; text: string; files: FileUIPart[] };
export type Session = ReturnType<typeof useSession>;

/**
 * `useChat`, kept in line with the stored chat, which other tabs and operators can also change.
 * `onAction` is called when the user sends, decides, answers, regenerates or stops.
 */
export function useSession(id: string, onAction: () => void) {
  const [problem, setProblem] = useState<string>();
  const [loadProblem, setLoadProblem] = useState<string>();
  const [wait, setWait] = useState<{ reason: string; until: number }>();
  const [progress, setProgress] = useState<Record<string, unknown>>({});
  // The page is out of date while it has heard of more changes than it has loaded.
  const [changes, setChanges] = useState(1);
  const [loaded, setLoaded] = useState(0);
  const noteChange = () => setChanges((count) => count + 1);
  const [isResuming, setIsResuming] = useState(false);
  const [held, setHeld] = useState<Message[]>();
  const [hasReply, setHasReply] = useState(true);
  const [hasActed, setHasActed] = useState(false);
  const actions = useRef(0);
  const awaited = useRef<string>(undefined);
  const wasRefused = useRef(false);
  const hasToolOutput = useRef(false);

  const chat = useChat<Message>({
    id,
    throttle: 50,
    transport: chatTransport(() => awaited.current, noteChunk),
    async onToolCall({ toolCall: { toolName: tool, toolCallId, input } }) {
      // `addToolOutput` waits for this function to return, so it must not be awaited.
      try {
        chat.addToolOutput({ tool, toolCallId, output: await browserTools[tool](input) });
      } catch (error) {
        chat.addToolOutput({ tool, toolCallId, state: "output-error", errorText: String(error) });
      }
      hasToolOutput.current = true;
    },
    sendAutomaticallyWhen() {
      const shouldSend = hasToolOutput.current;
      hasToolOutput.current = false;
      return shouldSend;
    },
    onError(error) {
      wasRefused.current = error instanceof RequestError;
      // A TypeError is a stream that broke off. The run goes on, so the page looks for it again.
      if (error instanceof TypeError) setLoadProblem("The connection was lost. Reconnecting…");
      else setProblem(error.message);
      if (error instanceof TypeError || (error instanceof RequestError && error.kind === "out_of_date")) noteChange();
    },
  });
  const isBusy = chat.status === "submitted" || chat.status === "streaming";
  const messages = held ?? chat.messages;
  // A response stays open while a tool runs beside the calls that wait for the user.
  const canAct = !isBusy || ((hasReply || isResuming) && waitsForUser(messages));
  const isOutOfDate = changes > loaded;
  const shouldLoad = isOutOfDate && !(isBusy && loaded);

  // A tab holds one connection at a time, so that others are free for Stop.
  useFollow(id, isBusy || isResuming || !loaded, (update) => {
    if (update.event?.type === "tool_progress") showProgress(update.event.call_id!, update.event.data);
    if (isNews(update, chat.messages)) noteChange();
  });

  useEffect(() => {
    if (!shouldLoad) return;
    const controller = new AbortController();
    load(controller.signal, actions.current);
    return () => controller.abort();
  }, [shouldLoad, loaded]);

  // A replay builds the answer anew. The old one is held meanwhile, so that its buttons stay in place.
  const resume = useEffectEvent(async () => {
    if (waitsForUser(messages) && messages.at(-1)!.id === `answer-${awaited.current}`) setHeld(messages);
    const timer = setTimeout(() => setHeld(undefined), REPLAY_MS);
    setIsResuming(true);
    await chat.resumeStream();
    clearTimeout(timer);
    setHeld(undefined);
    setIsResuming(false);
  });

  /** Show the stored chat, then the answer in the making. Keep trying until it is aborted. */
  async function load(signal: AbortSignal, actionsBefore: number) {
    try {
      const stored = await readChat(id, signal);
      setLoadProblem(undefined);
      setLoaded(changes);
      if (actions.current !== actionsBefore) {
        // The user was faster, so what the page shows is newer. The rest goes before it.
        if (!loaded) chat.setMessages((shown) => [...without(stored, shown), ...shown]);
        return noteChange();
      }
      const last = stored.at(-1);
      awaited.current = last?.role === "user" && !last.metadata?.error ? last.id : undefined;
      // The history lacks an unfinished answer, which stays on the page until its replay begins.
      const isUnfinished = (message: Message) => message.id === `answer-${awaited.current}`;
      chat.setMessages((shown) => [...stored, ...shown.filter(isUnfinished)]);
      const storedError = last?.metadata?.error?.message;
      if (storedError) setProblem((shown) => (shown?.endsWith(storedError) ? undefined : shown));
      if (awaited.current) resume();
    } catch (error) {
      if (signal.aborted) return;
      setLoadProblem(`The chat can't be loaded. ${(error as Error).message}`);
      setTimeout(() => load(signal, actionsBefore), RECONNECT_MS);
    }
  }

  /** Keep what the stream says beside the message: progress, and why the model is silent. */
  function noteChunk(chunk: Chunk) {
    setHasReply(true);
    if (chunk.type === "data-tool_progress") showProgress(chunk.data.call_id, chunk.data.data);
    if (chunk.type === "data-handed_over") showProgress(chunk.data.call_id, HANDED_OVER);
    if (chunk.type === "data-retry") waitFor(chunk.data.delay, `The model failed: ${chunk.data.message}`);
    if (chunk.type === "data-throttled") waitFor(chunk.data.delay, "The model is at its rate limit.");
    if (/^tool-|-delta$/.test(chunk.type)) setWait(undefined);
  }

  function showProgress(callId: string, data: unknown) {
    setProgress((old) => ({ ...old, [callId]: data }));
  }

  function waitFor(seconds: number, reason: string) {
    setWait({ reason, until: Date.now() + seconds * 1000 });
  }

  /** `useChat` shows an action before the gateway has it, so a refused one is taken back, by `undo` if given. */
  async function act(action: () => Promise<void>, undo?: (shown: Message[]) => Message[]) {
    actions.current++;
    setHasActed(true);
    onAction();
    // A replay may have begun, but the action is about what the user saw.
    await chat.stop();
    if (loaded) chat.setMessages(messages);
    setHasReply(false);
    setProblem(undefined);
    setWait(undefined);
    wasRefused.current = false;
    await action();
    if (wasRefused.current) chat.setMessages(undo ?? messages);
    return !wasRefused.current;
  }

  function send({ id, text, files }: Draft) {
    const parts = text.trim() ? [...files, { type: "text" as const, text }] : files;
    const hasCalls = messages.at(-1)?.parts.some(isToolUIPart);
    // If only the gateway's reply was lost, the history has this message already.
    const isResend = messages.some((message) => message.id === id);
    const takeBack = (shown: Message[]) => without(shown, [{ id }, { id: `answer-${id}` }]);
    return act(async () => {
      chat.setMessages(takeBack);
      await chat.sendMessage({ id, parts });
      // A message settles the calls that the last answer left open, and only the history shows how.
      if (isResend || (hasCalls && !wasRefused.current)) noteChange();
    }, takeBack);
  }

  /** Answer one question, in the way that a browser tool answers its call. */
  function answer(toolCallId: string, output: string) {
    return act(async () => {
      await chat.addToolOutput({ tool: "ask_user", toolCallId, output });
      await chat.sendMessage();
    });
  }

  function decide(id: string, approved: boolean) {
    return act(async () => {
      await chat.addToolApprovalResponse({ id, approved });
      await chat.sendMessage();
    });
  }

  /** With the end of what the page shows, the gateway refuses if the chat has gone on without it. */
  function regenerate() {
    const last = messages.at(-1);
    const results = last?.parts.filter(isToolUIPart).filter(hasEnded);
    const body = { lastMessageId: last?.id, lastResultIds: results?.map((part) => part.toolCallId) };
    return act(() => chat.regenerate({ body }));
  }

  /** Cancel the run, which ends its stream too. `chat.stop` would only drop the connection. */
  function stop() {
    onAction();
    cancel(id).catch((error) => setProblem(error.message));
  }

  return {
    id,
    messages,
    isBusy,
    canAct,
    isOutOfDate: isOutOfDate || isResuming,
    hasActed,
    problem: loadProblem ?? problem,
    setProblem,
    wait,
    progress,
    send,
    decide,
    answer,
    regenerate,
    stop,
  };
}

function waitsForUser(messages: Message[]) {
  const calls = messages.at(-1)?.parts.filter((part) => part.type === "dynamic-tool") ?? [];
  return calls.some(
    ({ toolName, state }) => state === (toolName === "ask_user" ? "input-available" : "approval-requested"),
  );
}

function without(messages: Message[], others: { id: string }[]) {
  return messages.filter((message) => !others.some(({ id }) => id === message.id));
}
