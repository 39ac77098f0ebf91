// The journal's table, and its calls inside a transaction that somebody else has opened.
import { type JournalRecord, checkInput, validRecord } from "./documents.ts";
import { advanced, claimed, reserved } from "./transitions.ts";
import { type Document, demand, digest, isStorable, isStorableText } from "./values.ts";

export type Query = (sql: string, values?: unknown[]) => Promise<{ rows: Document[]; rowCount: number | null }>;

export const TABLE = "unet_issuance_recovery_v2";
const INDEX = "unet_issuance_recovery_ready_v2_idx";

const instant = (parameter: string) => `to_timestamp(0) + ${parameter}::float8 * interval '1 millisecond'`;
const millis = (column: string) => `(extract(epoch FROM ${column}) * 1000)::float8 AS ${column}`;
const COLUMNS =
  "request_id, record, revision, phase, lease_token, lease_until, next_attempt_at, created_at, updated_at";
const VALUES = `$1, $2::jsonb, $3::bigint, $4, $5, ${["$6", "$7", "$8", "$9"].map(instant).join(", ")}`;
const INSERT = `INSERT INTO ${TABLE} (${COLUMNS}) VALUES (${VALUES}) ON CONFLICT (request_id)`;
const UPDATE = `UPDATE ${TABLE} SET (${COLUMNS}) = (${VALUES}) WHERE request_id = $1`;
const SELECT = `SELECT request_id, record, revision::float8, phase, lease_token,
  ${["lease_until", "next_attempt_at", "created_at", "updated_at"].map(millis).join(", ")}
  FROM ${TABLE} WHERE request_id = $1`;

const columnsOf = (record: JournalRecord) => ({
  request_id: record.requestId,
  record,
  revision: record.revision,
  phase: record.phase,
  lease_token: record.leaseToken ?? null,
  lease_until: record.leaseUntilMs ?? null,
  next_attempt_at: record.nextAttemptAtMs,
  created_at: record.createdAtMs,
  updated_at: record.updatedAtMs,
});

export class Store {
  private query: Query;
  private getLocks: boolean;

  constructor(query: Query, getLocks: boolean) {
    this.query = query;
    this.getLocks = getLocks;
  }

  async ensureSchema() {
    const { rows } = await this.query("SELECT to_regclass($1) IS NOT NULL AS ready", [INDEX]);
    if (rows[0].ready) return; // ISS-51
    await this.query("SELECT pg_advisory_xact_lock(hashtext($1))", [TABLE]); // ISS-47
    await this.query(`CREATE TABLE IF NOT EXISTS ${TABLE} (
      request_id text PRIMARY KEY, record jsonb NOT NULL, revision bigint NOT NULL, phase text NOT NULL,
      lease_token text, lease_until timestamptz, next_attempt_at timestamptz NOT NULL,
      created_at timestamptz NOT NULL, updated_at timestamptz NOT NULL)`);
    await this.query(`CREATE INDEX IF NOT EXISTS ${INDEX} ON ${TABLE} (phase, next_attempt_at, lease_until)`);
  }

  async reserve(input: unknown) {
    checkInput(input);
    const { requestId } = input.request;
    const inputDigest = digest(input);
    demand(isStorable(input) && Buffer.byteLength(requestId) <= 2692, "data_invalid");
    let record = await this.read(requestId, true);
    const now = await this.now();
    while (!record) {
      const fresh = reserved(input, now);
      const { rowCount } = await this.query(`${INSERT} DO NOTHING`, Object.values(columnsOf(fresh)));
      record = rowCount ? fresh : await this.read(requestId, true);
    }
    demand(record.inputDigest === inputDigest, "input_conflict");
    return record;
  }

  get(requestId: string) {
    return this.read(requestId, this.getLocks);
  }

  async claim(requestId: string) {
    const record = await this.read(requestId, true);
    const next = record && claimed(record, await this.now());
    return next && this.write(next, next.leaseUntilMs);
  }

  async transition(requestId: string, token: unknown, revision: unknown, action: unknown) {
    const record = await this.read(requestId, true);
    demand(record, "not_found");
    return this.write(advanced(record, await this.now(), token, revision, action), record.leaseUntilMs);
  }

  private async read(requestId: string, lock: boolean) {
    if (!isStorableText(requestId)) return null;
    const [row] = (await this.query(lock ? `${SELECT} FOR UPDATE` : SELECT, [requestId])).rows;
    if (!row) return null;
    const record = validRecord(row.record);
    demand(Object.entries(columnsOf(record)).every(([name, value]) => row[name] === value), "projection_invalid");
    return record;
  }

  // A statement of its own, so that it runs after the wait for the row's lock (ISS-18).
  private async now(): Promise<number> {
    const { rows } = await this.query("SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)::float8 AS now");
    demand(rows[0].now >= 0, "invalid_database_time");
    return rows[0].now;
  }

  private async write(record: JournalRecord, leaseUntilMs: number | undefined) {
    const values = [...Object.values(columnsOf(record)), leaseUntilMs];
    const { rowCount } = await this.query(`${UPDATE} AND ${instant("$10")} > clock_timestamp()`, values);
    demand(rowCount, "lease_lost"); // ISS-50
    return record;
  }
}

/** Insert or replace a row without looking at it, for the driver's `preset` and `corrupt`. */
export async function putRow(query: Query, record: JournalRecord, overrides: Document = {}) {
  const values = Object.values({ ...columnsOf(record), ...overrides });
  await query(`${INSERT} DO UPDATE SET (${COLUMNS}) = (${VALUES})`, values);
}
