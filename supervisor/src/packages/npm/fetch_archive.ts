// Asks for an archive as the package manager would, so that the tunnel sees where the request is sent on to.

/** `Authorization` headers, by the start of the URLs that they are for, without the scheme. */
const logins: Record<string, string> = JSON.parse(process.env.NPM_LOGINS ?? "{}");
const url = process.argv[1];
const login = Object.entries(logins).findLast(([start]) => url.replace(/^https?:/, "").startsWith(start));
await fetch(url, { headers: login ? { authorization: login[1] } : {} });
process.exit();
