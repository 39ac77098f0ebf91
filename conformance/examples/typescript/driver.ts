// The driver: it adapts the journal in the other files to Fencepost's protocol.
import { createInterface } from "node:readline";
import pg from "pg";
import { Store, TABLE, putRow } from "./store.ts";
import { OutcomeUnknown, Transaction, Unavailable } from "./transaction.ts";
import { type Document, Refusal } from "./values.ts";

function newPool() {
  // The harness closes connections on purpose. The query in flight reports that, but node-postgres also
  // emits an event, which ends the process if nobody listens.
  const ignore = () => {};
  return new pg.Pool({ idleTimeoutMillis: 0 }).on("error", ignore).on("connect", (c) => c.on("error", ignore));
}

let pool = newPool();
let callers: Transaction | undefined; // open between `begin` and `commit` or `rollback`

function takeCallers() {
  const transaction = callers;
  callers = undefined;
  return transaction;
}

function withStore<T>(work: (store: Store) => Promise<T>) {
  if (callers) return work(new Store(callers.query, true));
  return Transaction.run(pool, (query) => work(new Store(query, false)));
}

const ensureSchema = () => withStore((store) => store.ensureSchema());
const put = ({ record, columns }: Document) => Transaction.run(pool, (query) => putRow(query, record, columns));

const calls: { [op: string]: (args: Document) => Promise<unknown> } = {
  setup: ensureSchema,
  configure: async () => takeCallers()?.rollback(),
  async reset({ installed }) {
    if (installed) await ensureSchema();
    await pool.query(installed ? `DELETE FROM ${TABLE}` : `DROP TABLE IF EXISTS ${TABLE}`);
  },
  async restart() {
    takeCallers()?.drop();
    await pool.end();
    pool = newPool();
  },

  ensure_schema: ensureSchema,
  reserve: ({ input }) => withStore((store) => store.reserve(input)),
  get: ({ requestId }) => withStore((store) => store.get(requestId)),
  claim: ({ requestId }) => withStore((store) => store.claim(requestId)),
  transition: ({ requestId, token, revision, action }) =>
    withStore((store) => store.transition(requestId, token, revision, action)),

  async begin() {
    callers = await Transaction.begin(pool);
  },
  commit: () => takeCallers()!.commit(),
  rollback: () => takeCallers()!.rollback(),
  preset: put,
  corrupt: put,
};

async function answer(op: string, args: Document) {
  try {
    return { ok: (await calls[op](args)) ?? null };
  } catch (error) {
    if (error instanceof Refusal) return { error: error.message };
    if (error instanceof Unavailable) return { error: "unavailable", detail: error.message };
    if (error instanceof OutcomeUnknown) return { unknown: true, detail: error.message };
    throw error; // a bug of ours: the harness reports the exit, with what we wrote to standard error
  }
}

const send = (message: object) => process.stdout.write(`${JSON.stringify(message)}\n`);

send({ protocol: 1, name: "typescript-journal", suites: { issuance: { optional: ["begin", "preset", "corrupt"] } } });
for await (const line of createInterface({ input: process.stdin })) {
  const { id, op, args } = JSON.parse(line);
  send({ id, ...(await answer(op, args)) });
}
takeCallers()?.drop();
await pool.end();
