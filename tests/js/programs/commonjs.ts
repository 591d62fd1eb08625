const path = require("path");
function main(): void {
  undeclared = 5;
  console.log(undeclared, path.sep, __dirname === process.cwd(), typeof module.exports);
}
if (require.main === module) main();
process.on("unhandledRejection", (reason) => console.log("rejected:", reason));
process.on("uncaughtException", (error) => console.log("caught:", error.message));
Promise.reject("why");
setTimeout(() => {
  setTimeout(() => process.exit(), 1);
  setInterval(() => {}, 1000);
  throw new Error("in a timer");
}, 1);
