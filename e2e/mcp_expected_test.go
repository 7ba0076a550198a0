//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// These tests do what a model does without a second thought, and check what it is told.

func mcpWorld(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	return newWorld(t, userID)
}

func TestMCPRunIsBashAndAnswersWithTheOutput(t *testing.T) {
	w := mcpWorld(t)
	w.write("env.sh", "WORDS=(one two)\n")
	a := w.agent(mcpRetrying)
	const line = `source env.sh && [[ -n $BASH ]] && echo "${WORDS[1]}"`
	a.run(line).exits(0).prints("two").says(`"stdout":"two\n"`).says(`"exitCode":0`).says(`"enforced":{`)
	a.call("read_job", toolArgs{"job": a.startJob(line), "waitSeconds": 600}).shows("output\ntwo\n")
	a.run("true").prints("exit code 0")
	a.run("echo out; echo err >&2").prints("out\n--- stderr\nerr")
	a.run("no-such-program").exits(1).shows("exit code 127").lacks("no bash")

	// This client would show its model the object alone.
	w.agentNamed("claude-code", mcpAsking, unableToAsk).run(line).succeeds().prints("two")

	w.mkdir("~/empty")
	w.env = append(w.env, "PATH="+bin+":"+w.path("~/empty"))
	plain := w.agent(mcpAsking)
	plain.run(`echo "$0"`).exits(0).prints("/bin/sh\n--- cordon\nthis sandbox has no bash, so commands run with /bin/sh")
	plain.run(`echo "$0"`).exits(0).prints("/bin/sh")
}

func TestMCPReportsProgress(t *testing.T) {
	t.Parallel()
	for _, version := range []string{mcpAsking, mcpRetrying} {
		w := newWorld(t, userID)
		w.storeMCPKey()
		var mu sync.Mutex
		var told []*mcp.ProgressNotificationParams
		a := w.agentWith(version, func(o *mcp.ClientOptions) {
			o.ProgressNotificationHandler = func(_ context.Context, request *mcp.ProgressNotificationClientRequest) {
				mu.Lock()
				defer mu.Unlock()
				told = append(told, request.Params)
				switch request.Params.Message {
				case "first [secret:KEY]":
					w.write("one", "")
				case `50% \x1b[K`:
					w.write("two", "")
				}
			}
		}, "--secret", "KEY", "--approval", "untrusted")
		a.meta = mcp.Meta{"progressToken": "token"}
		// It goes on only as the client hears of its output.
		a.answering("once").run(`await() { until [ -e $1 ]; do sleep 0.1; done; }
			echo "first $KEY"; await one; printf '10%%\r50%% \033[K\r' >&2; await two`).exits(0)
		mu.Lock()
		for i, progress := range told {
			if progress.ProgressToken != "token" || i > 0 && told[i-1].Message != "" && progress.Progress <= told[i-1].Progress {
				t.Errorf("%s: notification %d is %+v", version, i, progress)
			}
		}
		mu.Unlock()
	}
}

func TestMCPServerOutlivesTheTimeoutOfItsRun(t *testing.T) {
	w := mcpWorld(t)
	// leave returns the job that a line has left, or nil if the machine was too busy to get that far in time.
	leave := func(a *agent, line string, seconds int) toolArgs {
		o := a.call("run", toolArgs{"command": line, "timeoutSeconds": seconds})
		if strings.Contains(o.stdout, "killed by the timeout") {
			return nil
		}
		_, rest, _ := strings.Cut(o.exits(0).shows("as job ").stdout, "as job ")
		id, _, _ := strings.Cut(rest, ":")
		return toolArgs{"job": id, "waitSeconds": 600}
	}
	var a, bounded *agent
	var job, boundedJob toolArgs
	for seconds := 1; job == nil || boundedJob == nil; seconds *= 2 {
		a, bounded = w.agent(mcpAsking), w.agent(mcpAsking, "--timeout", fmt.Sprint(seconds, "s"))
		job, boundedJob = leave(a, "mkfifo /tmp/in; cat /tmp/in &", seconds), leave(bounded, "sleep 999 &", 3600)
	}
	// The person's limit does hold for what is left. It began later, so by its end the first has passed.
	bounded.call("read_job", boundedJob).shows("exit code 124").shows("timed out after")

	a.call("list_jobs", nil).shows("is running")
	a.run("echo served >/tmp/in").exits(0)
	a.call("read_job", job).shows("exit code 0").shows("served")
}

func TestMCPKeepsAGrantUntilItsJobsHaveEnded(t *testing.T) {
	w := mcpWorld(t)
	for _, answer := range []string{"once", "session"} {
		w.write("~/lib/a", "")
		a := w.agent(mcpRetrying)
		const change = "echo x >>../lib/a"
		job := a.startJob("sleep 999")
		a.requestSuggestedAccess(a.run(change).exits(1), answer).exits(0).shows("You may").shows("stop_job for " + job)
		a.run("echo unrelated").exits(0).prints("unrelated")
		a.run(change).exits(1).shows("has allowed that").shows("stop_job for " + job).lacks("request_access")
		a.write("../lib/a", "y").exits(1).shows("stop_job for " + job)
		a.call("request_access", toolArgs{"access": "write", "target": "../lib/a"}).exits(0).shows("already")
		a.call("list_jobs", nil).shows("is running")

		a.call("stop_job", toolArgs{"job": job}).exits(0)
		a.run(change).exits(0)
		a.hostHas("~/lib/a", "x\n")
		again := a.run(change)
		again.check((again.code == 0) == (answer == "session"), "a grant that lasts as long as was said")
	}
}

func TestMCPNeverClaimsAWriteThatIsTakenBack(t *testing.T) {
	w := mcpWorld(t)
	for _, flags := range [][]string{nil, {"--stage"}, {"--writes", "watched"}} {
		a := w.agent(mcpAsking, flags...)
		a.write(".vscode/x", "{}").exits(1).shows("--write " + w.path(".vscode")).lacks("Wrote").lacks("request_access")
		a.run("mkdir .vscode && echo >.vscode/x").shows("Only the person can allow it").lacks("request_access")
		a.hostLacks(".vscode")
		w.must(a.Close())
	}
	a := w.agent(mcpAsking)
	a.write("sub/.mcp.json", "{}").exits(1).shows("cordon quarantine restore").lacks("Wrote")
	a.run("echo next").prints("next")
	a.hostLacks("sub/.mcp.json")

	w.mkdir(".vscode")
	w.agent(mcpAsking, "--write", ".vscode").write(".vscode/x", "{}").prints("Wrote 2 bytes.")
	a.hostHas(".vscode/x", "{}")
}

func TestMCPFileToolsShareThePrivateTmp(t *testing.T) {
	w := mcpWorld(t)
	w.write("~/p.json", `{"extends": "workspace-write", "engine": "landlock", "waive": ["protect", "metadata",
		"private-tmp", "private-proc", "host-sockets", "kill-tree", "files"]}`)
	for _, flags := range [][]string{nil, {"--stage"}, {"-p", w.path("~/p.json")}} {
		a := w.agent(mcpAsking, flags...)
		dir := a.run(`d=$(mktemp -d); echo made >$d/log; ln -s /etc/passwd $d/link; echo $d`).exits(0).stdout
		a.read(dir + "/log").prints("made\n")
		a.call("search_files", toolArgs{"path": dir, "pattern": "made"}).shows("log:1:made")
		a.write(dir+"/script", "echo ran").exits(0)
		a.run("sh " + dir + "/script").prints("ran")
		a.read(dir + "/link").exits(1).lacks("root:")
		w.must(a.Close())
	}
	// With no sandbox, /tmp holds the user's own files.
	w.agent(mcpAsking, "--yolo").call("list_files", toolArgs{"path": "/tmp"}).exits(1).shows("outside the folders granted")
}

func TestMCPSaysWhatIsWrongWithAPath(t *testing.T) {
	a := mcpWorld(t).agent(mcpAsking)
	a.call("run", toolArgs{"command": "true", "directory": "absent"}).shows("cannot enter").lacks("doctor")
	a.call("run", toolArgs{"command": "true", "directory": "~/ws"}).shows("only a shell expands")
	a.call("write_file", toolArgs{"path": "folder/", "content": ""}).shows("must name a file")
	a.call("read_job", toolArgs{"job": a.startJob("sleep .2; echo up; sleep 999"), "until": "up\n"}).shows("\nup\n")
}
