// Nothing here but `await` says that this is a module.
for await (const word of (async function* () { yield require("path").sep; })()) console.log(word);
await (async () => console.log("in parentheses"))();
{
  await using _held = { [Symbol.asyncDispose]: async () => console.log("released") };
}
