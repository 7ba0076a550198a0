//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"testing"
)

// mcpTypeScript drives every tool with the official TypeScript client. Its argument is the protocol's version.
const mcpTypeScript = `
import assert from "node:assert/strict";
import fs from "node:fs";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const version = process.argv[2];
const client = new Client({ name: "test", version: "1" }, {
  capabilities: { elicitation: { form: {}, url: {} } },
  versionNegotiation: { mode: version < "2026" ? "legacy" : { pin: version } },
});
const answers = [], errors = [];
client.onerror = (error) => errors.push(error);
client.setRequestHandler("elicitation/create", async ({ params }) => {
  const answer = answers.shift();
  assert.ok(answer, params.message);
  if (params.mode !== "url") return { action: "accept", content: { answer } };
  assert.ok((await fetch(params.url, { method: "POST", body: new URLSearchParams({ value: answer }) })).ok);
  return { action: "accept" };
});
await client.connect(new StdioClientTransport({ command: "cordon", args: ["mcp", "--undoable"], env: process.env }));
assert.equal(client.getNegotiatedProtocolVersion(), version);

const unused = new Set((await client.listTools()).tools.map((tool) => tool.name));
let turn = "1";
async function call(name, args, want, failed = false) {
  const result = await client.callTool({ name, arguments: args, _meta: { "cordon/turn": turn } }, { timeout: 300000 });
  const text = result.content.map((part) => part.text).join("");
  assert.match(text, want);
  assert.equal(!!result.isError, failed, text);
  assert.deepEqual(answers, []);
  unused.delete(name);
  return { text, object: result.structuredContent };
}

await call("write_file", { path: "a", content: "one\n" }, /Wrote 4/);
turn = "2";
await call("edit_file", { path: "a", old: "one", new: "two" }, /Replaced 1/);
assert.equal((await call("run", { command: "cat a" }, /two/)).object.stdout, "two\n");
await call("list_files", {}, /^a\n$/);
await call("search_files", { pattern: "tw" }, /^a:1:two\n$/);
await call("show_changes", {}, /modified a/);
await call("undo_turn", {}, /undone/);
await call("read_file", { path: "a" }, /^one\n$/);
for (const path of ["/etc/passwd", "../../secret"]) await call("read_file", { path }, /outside the folders granted/, true);

const job = (await call("start_job", { command: "echo up; sleep 999" }, /Started/)).text.split(/\s/)[2];
await call("read_job", { job, waitSeconds: 600, until: "up" }, /running[^]*up/);
await call("list_jobs", {}, /sleep 999/);
await call("stop_job", { job }, /ended/);

await call("run", { command: "touch ../lib/x" }, /request_access/, true);
answers.push("no");
await call("request_access", { access: "write", target: "../lib" }, /did not allow/, true);
answers.push("session");
await call("request_access", { access: "write", target: "../lib" }, /You may/);
await call("run", { command: "touch ../lib/x" }, /exit code 0/);
assert.ok(fs.existsSync("../lib/x"));

answers.push("fake-value-123");
await call("request_secret", { name: "KEY" }, /ready/);
await call("run", { command: "echo $KEY; echo $KEY | wc -c", secrets: ["KEY"] }, /\[secret:KEY\]\n15/);

assert.deepEqual([...unused, ...errors], []);
await client.close();
console.log("all tools work");
`

func TestToolMCPTypeScriptClient(t *testing.T) {
	const modules = "/usr/local/share/cordon-dev/mcp-client/node_modules"
	inBothForms(t, func(w *world, version string) {
		if !w.exists(modules) {
			w.must(fmt.Errorf("no %s: run scripts/install-mcp-client", modules))
		}
		w.mkdir("~/lib")
		w.write(w.dir+"/secret", "classified\n")
		w.write(w.dir+"/client.mjs", mcpTypeScript)
		w.must(os.Symlink(modules, w.dir+"/node_modules"))
		w.exec("node", w.dir+"/client.mjs", version).exits(0).prints("all tools work\n")
	})
}
