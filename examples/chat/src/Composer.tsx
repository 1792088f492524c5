import { convertFileListToFileUIParts, type FileUIPart, generateId } from "ai";
import { type ChangeEvent, type KeyboardEvent, type SubmitEvent, useState } from "react";
import { Attachment } from "./Message";
import type { Draft, Session } from "./useSession";

const MAX_FILE_MB = 20;

export function Composer({ session }: { session: Session }) {
  const [draft, setDraft] = useState<Draft>({ id: generateId(), text: "", files: [] });
  const isEmpty = !draft.text.trim() && !draft.files.length;

  // A draft that is sent again unchanged keeps its id, so the gateway runs it only once.
  const edit = (change: Partial<Draft>) => setDraft((old) => ({ ...old, ...change, id: generateId() }));
  const remove = (file: FileUIPart) => edit({ files: draft.files.filter((other) => other !== file) });

  async function attach({ target }: ChangeEvent<HTMLInputElement>) {
    const problem = [...target.files!].map(problemWith).find(Boolean);
    session.setProblem(problem);
    if (!problem) edit({ files: [...draft.files, ...(await convertFileListToFileUIParts(target.files!))] });
    target.value = "";
  }

  async function submit(event: SubmitEvent) {
    event.preventDefault();
    if (session.isBusy || isEmpty) return;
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
        aria-label="Message"
        placeholder="Message (Shift+Enter for a new line)"
        value={draft.text}
        onChange={(event) => edit({ text: event.target.value })}
        onKeyDown={submitOnEnter}
        autoFocus
      />
      <div className="row">
        <label className="button">
          Attach files
          <input type="file" multiple onChange={attach} />
        </label>
        <button type="button" disabled={session.isBusy || !session.messages.length} onClick={session.regenerate}>
          Regenerate
        </button>
        <button type="button" disabled={!session.isBusy} onClick={session.stop}>
          Stop
        </button>
        <button className="primary" disabled={session.isBusy || isEmpty}>
          Send
        </button>
      </div>
    </form>
  );
}

function problemWith(file: File) {
  if (file.size === 0) return `${file.name} is empty.`;
  if (file.size > MAX_FILE_MB * 1e6) return `${file.name} is over the limit of ${MAX_FILE_MB} MB.`;
}
