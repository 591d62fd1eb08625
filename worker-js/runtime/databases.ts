// `import { query } from "heimdall"`, for both engines. The protocol is described in `proto/src/query.rs`.

export type Row = Record<string, unknown>;
/** Sends a request, and yields the lines of its answer. */
export type Exchange = (request: string) => Iterable<string> | AsyncIterable<string>;

type Cell = null | boolean | number | string | { integer: string } | { binary: string };
type Message = Cell[][] | { columns?: [string, string][]; rows?: number; error?: string };

const MOMENT = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d)?)(?:\.(\d+))?)? ?(?:Z|([+-]\d\d):?(\d\d)?)?$/;

class QueryError extends Error {
  override name = "QueryError";
}

/** A time with no zone is taken as UTC. What a Date cannot hold, such as `infinity`, stays text. */
function moment(text: string): Date | string {
  const [, day, time = "00:00", fraction = "", hours = "+00", minutes = "00"] = MOMENT.exec(text) ?? [];
  const milliseconds = fraction && `.${fraction.padEnd(3, "0").slice(0, 3)}`;
  const date = new Date(`${day}T${time}${milliseconds}${hours}:${minutes}`);
  return Number.isNaN(date.getTime()) ? text : date;
}

function convert(kind: string, cell: Cell): unknown {
  if (cell !== null && typeof cell === "object") {
    if ("integer" in cell) return BigInt(cell.integer);
    return Uint8Array.from(cell.binary.match(/../g) ?? [], (pair) => parseInt(pair, 16));
  }
  if (typeof cell !== "string") return kind === "decimal" && cell !== null ? String(cell) : cell;
  if (kind === "date" || kind === "timestamp") return moment(cell);
  if (kind === "integer" && /^-?\d+$/.test(cell)) return BigInt(cell);
  if (kind === "float" && /^(NaN|-?inf(inity)?)$/i.test(cell)) return Number(cell.replace(/inf.*/i, "Infinity"));
  try {
    return kind === "json" ? JSON.parse(cell) : cell;
  } catch {
    return cell;
  }
}

function parameter(_key: string, value: unknown): unknown {
  if (value === undefined || (typeof value === "number" && !Number.isFinite(value))) {
    throw new TypeError(`${value} cannot be a query parameter`);
  }
  return typeof value === "bigint" ? value.toString() : value;
}

export function databases(exchange: Exchange): { query: typeof query; QueryError: typeof QueryError } {
  async function query(id: string, sql: string, params: unknown[] = []): Promise<Row[]> {
    const rows: Row[] = [];
    let columns: [string, string][] = [];
    for await (const line of exchange(JSON.stringify({ database: id, sql, params }, parameter))) {
      const message: Message = JSON.parse(line);
      if (Array.isArray(message)) {
        for (let row = 0; row < message[0].length; row++) {
          rows.push(Object.fromEntries(columns.map(([name, kind], at) => [name, convert(kind, message[at][row])])));
        }
      } else if (message.columns) {
        columns = message.columns;
        const repeated = columns.find(([name], at) => columns.findIndex(([other]) => other === name) < at);
        if (repeated) throw new QueryError(`two columns are named \`${repeated[0]}\`, so one would be lost; rename one with AS`);
      } else if (message.error === undefined) return rows;
      else throw new QueryError(message.error);
    }
    throw new QueryError("the connection ended before the last row");
  }
  return { query, QueryError };
}
