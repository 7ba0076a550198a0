//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestMCPRunsCommands(t *testing.T) {
	asEach(t, func(w *world) {
		w.mkdir("sub")
		a := w.agent(mcpRetrying)
		a.run("echo out; echo err >&2; echo kept >/tmp/f; cat; exit 3").
			exits(1).prints("exit code 3\n--- stdout\nout\n--- stderr\nerr").
			says(`"exitCode":3`).says(`"stdout":"out\n"`).says(`"engine":"namespaces"`).says(`"version":1`)
		a.call("run", toolArgs{"command": "cat /tmp/f; pwd", "directory": "sub"}).exits(0).shows("kept\n" + w.ws + "/sub")
		w.agent(mcpAsking).run("cat /tmp/f").exits(1).shows("No such file")

		long := a.run("seq 1000000").exits(0).shows("1\n2\n3\n").shows("\n1000000").
			shows("[cordon: 6856128 bytes left out]").says(`"truncated":true`)
		long.check(len(long.stdout) < 34<<10, "32 KiB of output")
		flood := a.run(`for i in $(seq 30); do true >/$i 2>&-; done 2>&-`).shows("It refused 20 more things")
		flood.check(strings.Count(flood.stderr, `"kind":"write"`) == 10, "ten denials")
		a.run(`printf 'a\377\000b'`).exits(0).shows("a\ufffd\x00b")
		a.call("run", toolArgs{"command": "echo begun; sleep 999", "timeoutSeconds": 1}).
			exits(1).shows("exit code 124").shows("begun").shows("larger timeoutSeconds").lacks("--timeout").
			says(`"timedOut":true`).says(`"killedBy":"timeout"`)
		w.agent(mcpAsking, "--timeout", "100ms").call("run", toolArgs{"command": "sleep 999", "timeoutSeconds": 3600}).
			exits(1).shows("all that the profile allows").lacks("timeoutSeconds").lacks("refused")

		for want, args := range map[string]toolArgs{
			"command is empty": {"command": " "},
			"100 KiB":          {"command": strings.Repeat(":", 1<<20)}, "NUL": {"command": "a\x00"},
			"from 1 to 3600": {"command": ":", "timeoutSeconds": -1},
			"approved":       {"command": ":", "approved": true}, "missing": {"command": ":", "directory": "missing"},
		} {
			a.call("run", args).exits(1).shows(want)
		}
	})
}

func TestMCPRefusesToStartInWords(t *testing.T) {
	asEach(t, func(w *world) {
		w.cordon("mcp", "--stage", "--undoable").refuses("leave one out").prints("")
		w.cordon("mcp", "-p", "no-such").refuses("no-such").prints("")
		w.cordon("mcp", "--yolo", "--stage").refuses("cannot stage").prints("")
		w.exec("sh", "-c", "echo nonsense | cordon mcp").refuses("JSON-RPC").prints("")
		w.cordon("mcp").succeeds().prints("")
	})
}

func TestMCPJobs(t *testing.T) {
	asEach(t, func(w *world) {
		a, other := w.agent(mcpRetrying), w.agent(mcpAsking)
		id := a.startJob("echo ready; until [ -e go ]; do sleep 0.02; done; echo done; exit 4")
		a.call("read_job", toolArgs{"job": id, "waitSeconds": 600, "until": "ready"}).
			exits(0).shows("is running; the next offset is 6").shows("ready\n")
		for _, tool := range []string{"read_job", "stop_job"} {
			other.call(tool, toolArgs{"job": id}).exits(1).shows("this connection has no job").lacks("ready")
		}
		other.call("list_jobs", nil).prints("There are no jobs.")
		a.call("list_jobs", nil).shows(id + " is running")
		a.write("go", "").exits(0)
		a.call("read_job", toolArgs{"job": id, "waitSeconds": 600, "offset": 6}).
			shows("ended with exit code 4").shows("output\ndone\n").lacks("ready")

		id = a.startJob("seq 100000; sleep 999")
		a.call("read_job", toolArgs{"job": id, "waitSeconds": 600, "until": "\n100000\n"}).
			shows("output\n1\n2\n").shows("bytes left out").shows("\n100000\n")
		a.call("stop_job", toolArgs{"job": id}).exits(0)
		a.call("read_job", toolArgs{"job": id}).shows("exit code 143")
		a.run("sleep 999 &").exits(0).shows("It left processes running, as job ")

		w.write("~/p.json", `{"extends": "workspace-write", "commands": {"background": false}}`)
		w.agent(mcpAsking, "-p", w.path("~/p.json")).
			call("start_job", toolArgs{"command": "true"}).exits(1).shows("Call run instead")
	})
}

// mcpProcesses lists the processes that have the world's home, in a sandbox or not.
func (w *world) mcpProcesses() (lines []string) {
	all, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range all {
		if environ, _ := os.ReadFile(dir + "/environ"); strings.Contains("\x00"+string(environ),
			"\x00HOME="+w.home+"\x00") {
			line, _ := os.ReadFile(dir + "/cmdline")
			lines = append(lines, strings.ReplaceAll(string(line), "\x00", " "))
		}
	}
	return lines
}

func (w *world) awaitMCPProcess(text string, present bool) {
	w.t.Helper()
	w.eventually(func() bool { return strings.Contains("\n"+strings.Join(w.mcpProcesses(), "\n"), "\n"+text) == present },
		func() string { return fmt.Sprintf("want %q present: %v, in %q", text, present, w.mcpProcesses()) })
}

func TestMCPCancelKillsTheCommand(t *testing.T) {
	inBothForms(t, func(w *world, version string) {
		a := w.agent(version)
		ctx, cancel := context.WithCancel(w.t.Context())
		go func() {
			_, _ = a.CallTool(ctx, &mcp.CallToolParams{
				Name: "run", Arguments: toolArgs{"command": "setsid sleep 991 & sleep 992", "timeoutSeconds": 3600},
			})
		}()
		w.awaitMCPProcess("sleep 991", true)
		cancel()
		w.awaitMCPProcess("sleep 99", false)
		a.run("true").exits(0)
	})
}

func TestMCPLeavesNothingBehind(t *testing.T) {
	const opening = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"start_job","arguments":{"command":"echo noise; sleep 991"}}}
{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"run","arguments":{"command":"echo noise; sleep 992","timeoutSeconds":3600}}}
`
	asEach(t, func(w *world) {
		for _, flags := range [][]string{nil, {"--yolo"}} {
			for _, signal := range []syscall.Signal{0, syscall.SIGTERM, syscall.SIGKILL} {
				cmd := w.command(append([]string{"cordon", "mcp"}, flags...)...)
				stdin, err := cmd.StdinPipe()
				w.must(err)
				server := w.start(cmd)
				_, err = stdin.Write([]byte(opening))
				w.must(err)
				w.awaitMCPProcess("sleep 991", true)
				w.awaitMCPProcess("sleep 992", true)
				if signal == 0 {
					w.must(stdin.Close())
				} else {
					w.must(cmd.Process.Signal(signal))
				}
				ended := server.wait()
				if signal != syscall.SIGKILL {
					ended.succeeds()
				}
				for line := range strings.Lines(ended.stdout) {
					ended.check(strings.HasPrefix(line, `{"jsonrpc":"2.0"`), "only the protocol on stdout")
				}
				w.eventually(func() bool {
					return len(w.mcpProcesses()) == 0
				}, func() string { return fmt.Sprint(flags, signal, w.mcpProcesses()) })
				w.cordon("session", "list").succeeds().lacks("own-")
			}
		}
	})
}

func TestMCPOutlivesItsSupervisor(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/lib/a", "")
		a := w.agent(mcpRetrying)
		a.requestSuggestedAccess(a.run("touch ../lib/a"), "session").exits(0)
		w.must(syscall.Kill(w.listSessions()[0].Pid, syscall.SIGKILL))
		w.awaitMCPProcess("cordon-session", false)
		a.requestSuggestedAccess(a.run("touch ../lib/a").exits(1).shows("had crashed"), "session").exits(0)
		a.run("touch ../lib/a").exits(0)
	})
}

func TestMCPStagedChanges(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("a", "old\n")
		w.write("gone", "x\n")
		a := w.agent(mcpRetrying, "--stage")
		a.call("show_changes", nil).prints("There are no changes.")
		a.edit("a", "old", "new").exits(0)
		a.run("cat a; mkdir d; echo made >d/b; rm gone").exits(0).prints("new").says(`"path":"d/b"`)
		a.read("d/b").prints("made\n")
		a.read("gone").exits(1).shows("no such file")
		a.call("list_files", toolArgs{"depth": 2}).prints("a\nd/\nd/b\n")
		a.call("search_files", toolArgs{"pattern": "made|new|old"}).prints("a:1:new\nd/b:1:made\n")
		a.call("show_changes", nil).shows("-old\n+new\n").shows("staged: deleted gone")
		a.call("show_changes", toolArgs{"path": "d"}).shows("+made").lacks("+new")
		a.call("undo_turn", nil).exits(1).shows("cordon discard")
		a.hostHas("a", "old\n")
		a.hostLacks("d")
		w.cordon("apply").exits(0)
		a.hostHas("a", "new\n")
		w.agent(mcpAsking).call("show_changes", nil).exits(1).shows("--undoable")
	})
}

func TestMCPUndoesItsOwnTurns(t *testing.T) {
	asEach(t, func(w *world) {
		w.inside("echo person >a", "--undoable").succeeds()
		a := w.agent(mcpAsking, "--undoable")
		a.meta = mcp.Meta{"cordon/turn": "1"}
		a.write("a", "first\n").exits(0)
		a.meta = mcp.Meta{"cordon/turn": "2"}
		a.write("a", "second\n").exits(0)
		a.run("touch b").exits(0)
		a.hostHas("a", "second\n")
		a.call("show_changes", nil).
			shows("turn 1, counting back from the latest:\n  modified a\n  added b\nturn 2").lacks("turn 3")
		a.call("undo_turn", nil).exits(0)
		a.hostHas("a", "first\n")
		a.hostLacks("b")
		a.read("a").prints("first\n")

		w.write("a", "edited on the host\n")
		a.call("undo_turn", nil).exits(1)
		a.hostHas("a", "edited on the host\n")
		w.inside("touch c", "--undoable").succeeds()
		a.call("undo_turn", nil).exits(1).shows("not this connection's")
		a.hostHas("c", "")
	})
}

func TestMCPUndoesATurnWhileAJobRuns(t *testing.T) {
	asEach(t, func(w *world) {
		a := w.agent(mcpAsking, "--undoable")
		a.meta = mcp.Meta{"cordon/turn": "1"}
		a.call("start_job", toolArgs{"command": "touch started; exec sleep 999"}).exits(0)
		w.eventually(func() bool { return w.exists("started") }, func() string { return "the job's file" })
		a.meta = mcp.Meta{"cordon/turn": "2"}
		a.write("d/a", "new\n").exits(0)
		a.run("mv d e").exits(0)
		a.hostHas("e/a", "new\n")
		a.call("undo_turn", nil).exits(0)
		w.host("ls").prints("started\n")
		a.call("undo_turn", nil).exits(0)
		a.hostLacks("started")
		a.call("list_jobs", nil).shows("running")
	})
}

func TestMCPTurnIsNotTheModelsToEnd(t *testing.T) {
	inBothForms(t, func(w *world, version string) {
		w.write("~/p.json", `{"extends": "workspace-write", "commands": {"perTurn": 1}}`)
		a := w.agent(version, "-p", w.path("~/p.json"), "--undoable")
		full := func() outcome {
			w.t.Helper()
			return a.answering("no").run("touch over").exits(1).
				shows("commands.perTurn").shows("cordon session end-turn own-")
		}
		a.run("touch a").exits(0)
		full()
		name := w.listSessions()[0].Name
		a.call("undo_turn", nil).exits(0)
		a.call("run", toolArgs{"command": "touch over", "_meta": toolArgs{"cordon/turn": "x"}}).exits(1)
		a.answering("no").call("start_job", toolArgs{"command": "touch over"}).exits(1).shows("commands.perTurn")
		full()

		a.answering("once").run("cordon session end-turn " + name).exits(1).shows("stderr\ncordon: ")
		a.wasAsked("begin a new turn")
		full()
		w.cordon("session", "end-turn", name).succeeds()
		a.run("true").exits(0)
		_, err := mcp.CallCustomMethod[*mcp.ParamsBase, *mcp.ResultBase](w.t.Context(),
			a.ClientSession, "cordon/endTurn", &mcp.ParamsBase{})
		w.must(err)
		a.run("true").exits(0)
		a.meta = mcp.Meta{"cordon/turn": "next"}
		a.run("true").exits(0)
		full()
		a.hostLacks("over")
	})
}

func TestMCPInASealedHome(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("mine", "the user's\n")
		a := w.agent(mcpRetrying, "-p", "sealed", "--home", "h", "--approval", "untrusted")
		a.write("notes/a", "one\n").exits(0)
		a.run("cat notes/a; echo two >~/b; pwd").exits(0).shows("one\n/cordon/home")
		a.read("/cordon/home/b").prints("two\n")
		a.call("search_files", toolArgs{"pattern": "^one"}).shows("notes/a:1:one")
		a.read(w.path("mine")).exits(1).lacks("the user's\n")
		a.read("/etc/passwd").exits(1).lacks("root:")
		a.hostLacks("notes")
		a.answering("session").call("request_access", toolArgs{"access": "read", "target": w.path("mine")}).exits(0)
		a.read(w.path("mine")).prints("the user's\n")
		w.must(a.Close())
		w.agent(mcpAsking, "-p", "sealed", "--home", "h").read("notes/a").prints("one\n")
	})
}
