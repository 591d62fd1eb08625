import type { Stats } from "node:fs";
enum Colour { Red, Green = 5, Blue }
const enum Size { Small = "s" }
namespace Geometry { export const unit = 2; }
interface Shape { area(): number }
abstract class Base<T> implements Shape {
  static count = 0;
  #secret = 1;
  constructor(public readonly name: string, protected tag?: T) { Base.count += this.#secret; }
  abstract area(): number;
}
class Square extends Base<string> {
  constructor(private side: number) { super("square"); }
  area() { return this.side ** Geometry.unit; }
}
const id = <T>(value: T): T => value;
const settings = { a: 1 } satisfies Record<string, number> as { a: number; file?: Stats };
console.log(Colour.Blue, Colour[5], Size.Small, new Square(3).area(), Base.count, id<string>("x"), settings.file?.size ?? "none");
console.log(await Promise.all([1, Promise.resolve(2)]), import.meta.main);
const depth = (n: number): number => (n === 0 ? 0 : 1 + depth(n - 1));
console.log(depth(5000), Object.groupBy([1, 2, 3], (n) => (n % 2 ? "odd" : "even")).odd, 2n ** 70n);
try { (function forever(): number { return 1 + forever(); })(); } catch (error) { console.log(error instanceof RangeError); }
