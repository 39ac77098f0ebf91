// What each call makes of a record at a given time. No SQL.
import { randomUUID } from "node:crypto";
import {
  BLOCK_CATEGORIES, DEFER_CATEGORIES, type JournalRecord, MAX_ATTEMPTS, attemptOf, checkPreparation, checkReceipt,
  checkSubmission, isFinal, saved, shaped,
} from "./documents.ts";
import { type Document, demand, digest, isObject } from "./values.ts";

const LEASE_MS = 300_000;
const NO_LEASE = { leaseToken: undefined, leaseUntilMs: undefined }; // JSON.stringify leaves these out

export function reserved(input: Document, now: number): JournalRecord {
  const times = { nextAttemptAtMs: now, createdAtMs: now, updatedAtMs: now };
  const { requestId } = input.request;
  return { requestId, input, inputDigest: digest(input), phase: "reserved", revision: 1, attempts: 0, ...times };
}

export function claimed(record: JournalRecord, now: number): JournalRecord | null {
  if (isFinal(record) || record.nextAttemptAtMs > now || (record.leaseUntilMs ?? 0) > now) return null;
  const lease = { leaseToken: randomUUID(), leaseUntilMs: now + LEASE_MS };
  return { ...record, ...lease, attempts: record.attempts + 1, revision: record.revision + 1, updatedAtMs: now };
}

function checkNewAttempt(submission: Document, record: JournalRecord, now: number) {
  checkSubmission(submission, record);
  demand(submission.operation.deadline * 1000 > now, "submission_expired");
}

interface Kind {
  payload: string[];
  from?: JournalRecord["phase"];
  effect(action: Document, record: JournalRecord, now: number): Partial<JournalRecord>;
}

const KINDS: { [kind: string]: Kind } = {
  prepare: {
    payload: ["preparation"],
    from: "reserved",
    effect({ preparation }) {
      checkPreparation(preparation);
      return { preparation, phase: "prepared" };
    },
  },
  submit: {
    payload: ["submission"],
    from: "prepared",
    effect({ submission }, record, now) {
      checkNewAttempt(submission, record, now);
      return { submission, phase: "submitted" };
    },
  },
  resubmit: {
    payload: ["submission"],
    from: "submitted",
    effect({ submission }, record, now) {
      const previousSubmissions = saved(record);
      demand(previousSubmissions.length < MAX_ATTEMPTS, "submission_limit");
      checkNewAttempt(submission, record, now);
      demand(!previousSubmissions.map(attemptOf).includes(attemptOf(submission)), "submission_duplicate");
      return { submission, previousSubmissions };
    },
  },
  confirm: {
    payload: ["receipt"],
    from: "submitted",
    effect({ receipt }, record) {
      checkReceipt(receipt, record);
      return { receipt, phase: "confirmed" };
    },
  },
  complete: { payload: [], from: "confirmed", effect: () => ({ phase: "completed", ...NO_LEASE }) },
  defer: {
    payload: ["category"],
    effect({ category }, { attempts }, now) {
      demand(DEFER_CATEGORIES.includes(category), "failure_invalid");
      const backoff = Math.min(Math.max(15_000 * 2 ** (attempts - 1), 15_000), 3_600_000);
      return { failureCategory: category, nextAttemptAtMs: now + backoff, ...NO_LEASE };
    },
  },
  block: {
    payload: ["category"],
    effect({ category }) {
      demand(BLOCK_CATEGORIES.includes(category), "failure_invalid");
      return { failureCategory: category, phase: "blocked", ...NO_LEASE };
    },
  },
};

export function advanced(
  record: JournalRecord, now: number, token: unknown, revision: unknown, action: unknown,
): JournalRecord {
  demand(isObject(action) && typeof action.kind === "string", "action_invalid");
  demand(token === record.leaseToken && revision === record.revision && (record.leaseUntilMs ?? 0) > now, "lease_lost");
  demand(Object.hasOwn(KINDS, action.kind), "action_invalid");
  const { payload, from = record.phase, effect } = KINDS[action.kind];
  shaped(action, ["kind", ...payload]);
  demand(record.phase === from, "phase_conflict");
  const changes = effect(action, record, now);
  return { ...record, failureCategory: undefined, ...changes, revision: record.revision + 1, updatedAtMs: now };
}
