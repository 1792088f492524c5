import { convertFileListToFileUIParts, type FileUIPart, generateId } from "ai";
import { type ChangeEvent, type KeyboardEvent, type Ref, type SubmitEvent, useState } from "react";
import { Attachment } from "./Message";
import type { Draft, Session } from "./useSession";

const MAX_FILE_MB = 20;
/** What fits in the gateway's default `max_body_bytes`, since files travel in base64. */
const MAX_MESSAGE_MB = 25;

export function Composer({ session, input }: { session: Session; input: Ref<HTMLTextAreaElement> }) {
  const [draft, setDraft] = useState<Draft>({ id: generateId(), text: "", files: [] });
  const isEmpty = !draft.text.trim() && !draft.files.length;

  // A draft that is sent again unchanged keeps its id, so the gateway runs it only once.
  const edit = (change: Partial<Draft>) => setDraft((old) => ({ ...old, ...change, id: generateId() }));
  const remove = (file: FileUIPart) => edit({ files: draft.files.filter((other) => other !== file) });

  async function attach({ target }: ChangeEvent<HTMLInputElement>) {
    const problem = problemWith([...target.files!], draft.files);
    session.setProblem(problem);
    if (!problem) edit({ files: [...draft.files, ...(await convertFileListToFileUIParts(target.files!))] });
    target.value = "";
  }

  async function submit(event: SubmitEvent) {
    event.preventDefault();
    if (!session.canAct || isEmpty) return;
    edit({ text: "", files: [] });
    if (await session.send(draft)) return;
    setDraft((next) => ({
      id: next.text || next.files.length ? next.id : draft.id,
      text: [draft.text, next.text].filter(Boolean).join("\n"),
      files: [...draft.files, ...next.files],
    }));
  }

  function submitOnEnter(event: KeyboardEvent<HTMLTextAreaElement>) {
    if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
    event.preventDefault();
    event.currentTarget.form!.requestSubmit();
  }

  return (
    <form onSubmit={submit}>
      {draft.files.map((file, index) => (
        <div key={index} className="row">
          <Attachment file={file} />
          <button type="button" aria-label={`Remove ${file.filename}`} onClick={() => remove(file)}>
            ×
          </button>
        </div>
      ))}
      <textarea
        ref={input}
        aria-label="Message"
        placeholder="Message"
        title="Shift+Enter makes a new line"
        value={draft.text}
        onChange={(event) => edit({ text: event.target.value })}
        onKeyDown={submitOnEnter}
        autoFocus
      />
      <div className="row">
        <label className="button">
          Attach
          <input type="file" aria-label="Attach files" multiple onChange={attach} />
        </label>
        <button type="button" disabled={!session.canAct || !session.messages.length} onClick={session.regenerate}>
          Regenerate
        </button>
        {session.canAct ? (
          <button key="send" className="primary" disabled={isEmpty}>
            Send
          </button>
        ) : (
          <button key="stop" type="button" onClick={session.stop}>
            Stop
          </button>
        )}
      </div>
    </form>
  );
}

/** Say why `added` can't be sent along with the files that are `attached` already. */
function problemWith(added: File[], attached: FileUIPart[]) {
  for (const file of added) {
    if (file.size === 0) return `${file.name} is empty.`;
    if (file.size > MAX_FILE_MB * 1e6) return `${file.name} is over the limit of ${MAX_FILE_MB} MB.`;
  }
  const sizes = [...added.map((file) => file.size), ...attached.map((file) => (file.url.length * 3) / 4)];
  if (sizes.reduce((sum, size) => sum + size, 0) > MAX_MESSAGE_MB * 1e6) {
    return `Together the files are over the limit of ${MAX_MESSAGE_MB} MB for one message.`;
  }
}
