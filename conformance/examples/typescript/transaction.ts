// One transaction on a pooled connection, and the difference between "not applied" and "not known".
import type { Pool, PoolClient } from "pg";
import type { Query } from "./store.ts";

/** The store failed before COMMIT was sent, so nothing was applied or ever will be. */
export class Unavailable extends Error {}

/** COMMIT was sent and not acknowledged. */
export class OutcomeUnknown extends Error {}

export class Transaction {
  private failed = false;
  private client: PoolClient;

  private constructor(client: PoolClient) {
    this.client = client;
  }

  static async begin(pool: Pool) {
    const client = await pool.connect().catch((error) => Promise.reject(new Unavailable(error.message)));
    const transaction = new Transaction(client);
    await transaction.query("BEGIN ISOLATION LEVEL READ COMMITTED").catch(transaction.abandon);
    return transaction;
  }

  static async run<T>(pool: Pool, work: (query: Query) => Promise<T>) {
    const transaction = await Transaction.begin(pool);
    const result = await transaction
      .query("SET LOCAL lock_timeout = '5s'; SET LOCAL statement_timeout = '10s'")
      .then(() => work(transaction.query))
      .catch(transaction.abandon);
    await transaction.commit();
    return result;
  }

  query: Query = (sql, values) =>
    this.client.query(sql, values).catch((error) => {
      this.failed = true;
      throw new Unavailable(error.message);
    });

  async commit() {
    // PostgreSQL answers the COMMIT of a failed transaction with ROLLBACK, and no error.
    if (this.failed) await this.abandon(new Unavailable("the transaction had failed"));
    const error = await this.end("COMMIT");
    if (error) throw new OutcomeUnknown(error.message);
  }

  async rollback() {
    await this.end("ROLLBACK");
  }

  /** Close the connection without another statement. */
  drop() {
    this.client.release(true);
  }

  private abandon = async (error: unknown): Promise<never> => {
    await this.rollback();
    throw error;
  };

  // If the last statement fails, the connection's state is not known, so the pool must not lend it again.
  private async end(sql: string) {
    const error: Error | undefined = await this.client.query(sql).then(() => undefined, (error) => error);
    this.client.release(error);
    return error;
  }
}
