// Shape tests and value rules. Each check returns, or throws the Refusal that the specification names.
import {
  type Document, Refusal, alike, base64Length, demand, digest, isAddress, isHash, isHex64, isName, isNatural,
  isNonce, isObject, isPositive, isSignature, isText, keccak,
} from "./values.ts";

export interface JournalRecord {
  requestId: string;
  input: Document;
  inputDigest: string;
  phase: "reserved" | "prepared" | "submitted" | "confirmed" | "completed" | "blocked";
  revision: number;
  attempts: number;
  nextAttemptAtMs: number;
  createdAtMs: number;
  updatedAtMs: number;
  leaseToken?: string;
  leaseUntilMs?: number;
  preparation?: Document;
  submission?: Document;
  previousSubmissions?: Document[];
  receipt?: Document;
  failureCategory?: string;
}

export const MAX_ATTEMPTS = 32;
export const DEFER_CATEGORIES = ["dependency_unavailable", "receipt_pending", "policy_unavailable"];
export const BLOCK_CATEGORIES = ["policy_denied", "artifact_invalid"];

const REQUEST_TEXTS = [
  "requestId", "serviceAccountRef", "checkId", "holderBinding", "deliveryPublicKey", "idempotencyKey",
];
const REQUEST_ABSENT = ["attestationHash", "encryptedCredentialEnvelope", "ledgerTransactionHash", "failureCategory"];

export const isFinal = (record: JournalRecord) => record.phase === "completed" || record.phase === "blocked";
export const saved = (record: JournalRecord) =>
  record.submission === undefined ? [] : [...(record.previousSubmissions ?? []), record.submission];
export const attemptOf = ({ operation }: Document) => `${operation.nonce}/${operation.deadline}`;

export function shaped(x: unknown, members: string[]): Document {
  demand(isObject(x) && Object.keys(x).every((name) => members.includes(name)), "data_invalid");
  return x;
}

export function checkInput(x: unknown): asserts x is Document {
  const input = shaped(x, ["request", "context"]);
  const request = shaped(input.request, [
    ...REQUEST_TEXTS, ...REQUEST_ABSENT, "state", "deliveryCapabilityHash", "holderRevocationSigner",
    "renewalOfRequestId", "createdAtIso", "updatedAtIso", "claims", "consent", "replacedAttestationHash",
  ]);
  const context = shaped(input.context, [
    "schemaId", "chainId", "issuerKeyEpoch", "requiredConfirmations", "ledgerAddress", "issuerId",
    "credentialKeyId", "issuerIdHash", "credentialKeyFingerprint", "validFromEpoch", "validUntilEpoch",
  ]);
  demand(
    REQUEST_TEXTS.every((name) => isText(request[name])) &&
      REQUEST_ABSENT.every((name) => !(name in request)) &&
      request.state === "pending" &&
      isHex64(request.deliveryCapabilityHash) &&
      isAddress(request.holderRevocationSigner) &&
      (request.renewalOfRequestId === undefined || isName(request.renewalOfRequestId)) &&
      isName(context.schemaId) &&
      !context.schemaId.includes("\0") &&
      [context.chainId, context.issuerKeyEpoch, context.requiredConfirmations].every(isPositive) &&
      isAddress(context.ledgerAddress) &&
      [context.issuerId, context.credentialKeyId].every(isText) &&
      context.issuerIdHash === keccak(context.issuerId) &&
      isHash(context.credentialKeyFingerprint) &&
      isNatural(context.validFromEpoch) &&
      isPositive(context.validUntilEpoch) &&
      context.validFromEpoch < context.validUntilEpoch,
    "input_invalid",
  );
}

export function checkPreparation(x: unknown) {
  const preparation = shaped(x, ["attestationHash", "encryptedCredentialEnvelope"]);
  const envelope = shaped(preparation.encryptedCredentialEnvelope, [
    "version", "algorithm", "senderPublicKey", "nonce", "ciphertext",
  ]);
  demand(
    isHex64(preparation.attestationHash) &&
      envelope.version === 2 &&
      envelope.algorithm === "x25519-xchacha20poly1305" &&
      base64Length(envelope.senderPublicKey) === 32 &&
      base64Length(envelope.nonce) === 24 &&
      base64Length(envelope.ciphertext) >= 16,
    "preparation_invalid",
  );
}

export function checkSubmission(x: unknown, { input: { request, context }, preparation }: JournalRecord) {
  const submission = shaped(x, ["operation", "signature"]);
  const operation = shaped(submission.operation, [
    "attestationHash", "issuerIdHash", "issuerKeyEpoch", "requestIdHash", "holderRevocationSigner", "nonce", "deadline",
  ]);
  demand(
    preparation &&
      isSignature(submission.signature) &&
      operation.attestationHash === `0x${preparation.attestationHash}` &&
      operation.issuerIdHash === context.issuerIdHash &&
      operation.issuerKeyEpoch === context.issuerKeyEpoch &&
      operation.requestIdHash === keccak(request.requestId) &&
      alike(operation.holderRevocationSigner, request.holderRevocationSigner) &&
      isNonce(operation.nonce) &&
      isPositive(operation.deadline),
    "submission_invalid",
  );
}

export function checkReceipt(x: unknown, record: JournalRecord) {
  const copied = ["attestationHash", "issuerIdHash", "requestIdHash"];
  const receipt = shaped(x, [
    ...copied, "submissionDigest", "holderRevocationSigner", "chainId", "ledgerAddress", "transactionHash",
    "blockHash", "blockNumber", "confirmations",
  ]);
  const { context } = record.input;
  const operation = saved(record).find((one) => digest(one) === receipt.submissionDigest)?.operation;
  demand(
    operation &&
      copied.every((name) => receipt[name] === operation[name]) &&
      alike(receipt.holderRevocationSigner, operation.holderRevocationSigner) &&
      receipt.chainId === context.chainId &&
      alike(receipt.ledgerAddress, context.ledgerAddress) &&
      [receipt.transactionHash, receipt.blockHash].every(isHash) &&
      isNatural(receipt.blockNumber) &&
      isPositive(receipt.confirmations) &&
      receipt.confirmations >= context.requiredConfirmations,
    "receipt_invalid",
  );
}

// How many of preparation, submission and receipt each phase holds.
const STAGES = new Map([
  ["reserved", [0]], ["prepared", [1]], ["submitted", [2]], ["confirmed", [3]], ["completed", [3]],
  ["blocked", [0, 1, 2, 3]],
]);

export function validRecord(x: unknown): JournalRecord {
  try {
    const record = shaped(x, [
      "requestId", "input", "inputDigest", "phase", "revision", "attempts", "nextAttemptAtMs", "createdAtMs",
      "updatedAtMs", "leaseToken", "leaseUntilMs", "preparation", "submission", "previousSubmissions", "receipt",
      "failureCategory",
    ]) as JournalRecord;
    const { preparation, submission, receipt, previousSubmissions: older, failureCategory: category } = record;
    const leased = record.leaseToken !== undefined || record.leaseUntilMs !== undefined;
    checkInput(record.input);
    demand(
      record.requestId === record.input.request.requestId &&
        record.inputDigest === digest(record.input) &&
        isPositive(record.revision) &&
        [record.attempts, record.nextAttemptAtMs, record.createdAtMs, record.updatedAtMs].every(isNatural) &&
        (!leased || (isText(record.leaseToken) && isNatural(record.leaseUntilMs) && !isFinal(record))) &&
        (category === undefined || [...DEFER_CATEGORIES, ...BLOCK_CATEGORIES].includes(category)) &&
        (older === undefined || (submission && Array.isArray(older) && older.length < MAX_ATTEMPTS)) &&
        STAGES.get(record.phase)?.includes([preparation, submission, receipt].filter((x) => x !== undefined).length),
      "record_invalid",
    );
    if (preparation !== undefined) checkPreparation(preparation);
    for (const one of saved(record)) checkSubmission(one, record);
    demand(new Set(saved(record).map(attemptOf)).size === saved(record).length, "record_invalid");
    if (receipt !== undefined) checkReceipt(receipt, record);
    return record;
  } catch (error) {
    throw error instanceof Refusal ? new Refusal("record_invalid") : error;
  }
}
