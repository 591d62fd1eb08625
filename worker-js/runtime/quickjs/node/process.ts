import { host } from "../host.ts";
import { partial } from "../lacking.ts";
import { nextTick, timers } from "../loop.ts";
import { toBytes } from "./buffer.ts";
import { EventEmitter } from "./events.ts";
import { syscall } from "./fs.ts";

const monotonic = performance.now.bind(performance);
let origin = 0;
let exiting = false;

/** The engine's clock started before the fork, so the job gets one of its own. */
const clock = partial("performance", { now: (): number => monotonic() - origin, timeOrigin: 0 });
Object.defineProperty(globalThis, "performance", { value: clock });

function stream(name: string, fd: number): object {
  const write = (data: unknown, ...rest: unknown[]): boolean => {
    host.files.write(fd, toBytes(data, typeof rest[0] === "string" ? rest[0] : undefined), null);
    if (typeof rest.at(-1) === "function") timers.setImmediate(rest.at(-1) as () => void);
    return true;
  };
  return partial(name, { fd, write, isTTY: undefined, columns: undefined });
}

function nanoseconds(): bigint {
  return BigInt(Math.round(clock.now() * 1e6));
}

function hrtime([seconds, nanos]: number[] = [0, 0]): number[] {
  const elapsed = nanoseconds() - BigInt(seconds) * 1_000_000_000n - BigInt(nanos);
  return [Number(elapsed / 1_000_000_000n), Number(elapsed % 1_000_000_000n)];
}

function exit(status?: number | string): never {
  process.exitCode = Number(status ?? process.exitCode ?? 0);
  if (!exiting) {
    exiting = true;
    process.emit("exit", process.exitCode);
  }
  return host.exit(process.exitCode & 0xff);
}

export const process = partial(
  "process",
  Object.assign(new EventEmitter(), {
    arch: host.arch,
    argv: [] as string[],
    chdir: (folder: string): void => syscall("chdir", folder),
    cwd: host.files.cwd,
    env: {} as Record<string, string | undefined>,
    exit,
    exitCode: undefined as number | undefined,
    hrtime: Object.assign(hrtime, { bigint: nanoseconds }),
    nextTick,
    pid: 0,
    platform: "linux",
    stderr: stream("process.stderr", 2),
    stdin: partial("process.stdin", { fd: 0, isTTY: undefined }),
    stdout: stream("process.stdout", 1),
    uptime: (): number => clock.now() / 1000,
    versions: { quickjs: host.version },
  }),
);

/** Takes in what differs from job to job. */
export function beginProcess(args: string[]): void {
  origin = monotonic();
  clock.timeOrigin = Date.now();
  const env = new Proxy(host.environment(), { set: (all, name, value) => Reflect.set(all, name, `${value}`) });
  Object.assign(process, { argv: ["js-exec", ...args], env, pid: host.pid() });
}
