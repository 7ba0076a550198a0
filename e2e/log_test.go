//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

type reportedConnection struct {
	Host                        string
	Port, Count, Sent, Received int
	Secrets                     []string
}

type logLine struct {
	Version                          int
	Time                             time.Time
	Run, Kind, Target, Outcome, Rule string
	Secrets                          []string
	Sent, Received, ExitCode         int
}

func (w *world) readLog(name string) (lines []logLine) {
	w.t.Helper()
	for text := range strings.Lines(w.read(name)) {
		var line logLine
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&line); err != nil || line.Version != 1 || line.Run == "" || line.Time.IsZero() {
			w.t.Fatalf("%s has the line %q: %v", name, text, err)
		}
		lines = append(lines, line)
	}
	return lines
}

// logged returns the first line with that kind, target and outcome, which are given with spaces between.
func (w *world) logged(name, want string) logLine {
	w.t.Helper()
	lines := w.readLog(name)
	i := slices.IndexFunc(lines, func(l logLine) bool { return l.Kind+" "+l.Target+" "+l.Outcome == want })
	if i < 0 {
		w.t.Fatalf("%s lacks %q:\n%s", name, want, w.read(name))
	}
	return lines[i]
}

// exchange sends 1,000 bytes and a half-close, and reads the answer.
const exchange = `python3 -c 'import socket
for _ in range(2):
    s = socket.create_connection(("api.test", 7000)); s.sendall(b"\0" * 1000); s.shutdown(socket.SHUT_WR)
    assert len(s.makefile("rb").read()) == 3000000'`

func TestConnectionsAndDecisionsAreRecorded(t *testing.T) {
	online(t, func(w *netWorld) {
		w.outside(func() {
			w.serveTCP(publicIPv4+":7000", func(conn *net.TCPConn) {
				_, _ = io.Copy(io.Discard, conn)
				_, _ = conn.Write(make([]byte, 3_000_000))
			})
		})
		const others = "; curl -s other.test; curl -s api.test:7001; curl -s api.test:7002; touch .envrc; exit 3"
		want := []reportedConnection{{"api.test", 7000, 2, 2000, 6_000_000, []string{}}}
		flags := append(allowHosts("api.test:7000", "api.test:7002"), "--log", "run.log")
		for _, flags := range [][]string{flags, w.namedSession("s").flags(flags...)} {
			w.write("run.log", "")
			r, o := w.reported(exchange+others, flags...)
			o.exits(3).check(reflect.DeepEqual(r.Connections, want), fmt.Sprint("the connections ", want))
			for line, rule := range map[string]string{
				"resolve api.test allowed": "allowed by api.test:7000", "connect api.test:7000 allowed": "allowed by api.test:7000",
				"resolve other.test refused": "not on the allow list", "connect api.test:7001 refused": "not on the allow list",
				"connect api.test:7002 failed": "connection refused", "write " + w.path(".envrc") + " refused": "protect",
			} {
				o.check(strings.Contains(w.logged("run.log", line).Rule, rule), "the rule "+rule+" for "+line)
			}
			ended := w.logged("run.log", "connect api.test:7000 ended")
			o.check(ended.Sent == 1000 && ended.Received == 3_000_000, fmt.Sprint("one connection's bytes in ", ended))
			commands := slices.DeleteFunc(w.readLog("run.log"), func(l logLine) bool { return l.Kind != "command" })
			o.check(len(commands) == 2 && commands[0].Outcome == "allowed" && commands[1].ExitCode == 3,
				fmt.Sprint("the command's start and end in ", commands))
		}
		r, o := w.reported("true", "--session", "s")
		o.check(len(r.Connections) == 0, "none of an earlier command's connections")
	})
}

func TestTheRecordSaysWhichSecretWasUsed(t *testing.T) {
	intercepting(t, func(w *interceptWorld) {
		w.env = append(w.env, "KEY="+boundKey, "UNUSED=x"+strings.ToUpper(boundKey))
		flags := []string{
			"--secret", "KEY@api.test,other.test", "--secret", "UNUSED@api.test", "--allow-request", "GET api.test/in", "--log", "run.log",
		}
		for _, flags := range [][]string{flags, w.namedSession("s").flags(flags...)} {
			w.write("run.log", "")
			r, o := w.reported(sendKey+"'https://api.test/in?query' https://api.test/out; curl -sS https://other.test/", flags...)
			var used []string
			for _, c := range r.Connections {
				used = append(used, fmt.Sprint(c.Host, c.Secrets, c.Sent > 0 && c.Received > 0))
			}
			o.exits(0).check(slices.Equal(used, []string{"api.test[KEY] true", "other.test[] true"}), "the key at one host alone")
			allowed, refused := w.logged("run.log", "request GET api.test/in allowed"), w.logged("run.log", "request GET api.test/out refused")
			o.check(slices.Equal(allowed.Secrets, []string{"KEY"}) && refused.Secrets == nil, "the key in the allowed request's line alone")
			o.check(!strings.Contains(w.read("run.log"), boundKey), "no value in the log")
		}
	})
}

func TestTheCommandCannotChangeTheLog(t *testing.T) {
	asEach(t, func(w *world) {
		acts := []string{
			"echo forged >>logs/f", ": >logs/f", "rm logs/f", "mv logs/f g", "echo >x; mv x logs/f", "chmod 0 logs/f",
			"ln logs/f h && echo forged >>h", "mv logs moved",
		}
		w.mkdir("logs")
		script := ""
		for _, act := range acts {
			script += "if (" + act + ") 2>/dev/null; then echo " + "'" + act + "'; fi; "
		}
		for runs, flags := range [][]string{nil, {"--writes", "watched"}, {"--undoable"}, {"--stage"}} {
			w.inside(script, append(flags, "--log", "logs/f")...).exits(0).prints("")
			ended := slices.DeleteFunc(w.readLog("logs/f"), func(l logLine) bool { return l.Outcome != "ended" })
			if len(ended) != runs+1 {
				t.Errorf("after %d runs the log has %v", runs+1, ended)
			}
		}
		w.cordon("discard").succeeds()
		w.inside("set -e; " + strings.Join(acts, "; rm -rf logs; mkdir logs; touch logs/f; ")).succeeds()
	})
}

func TestALogThatCannotBeKeptStopsTheRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.host("echo mine >~/notes; ln -s ~/notes link; ln -s ~ folder; mkfifo fifo; touch one; ln one two")
	for name, cause := range map[string]string{
		"link": "it is a link", "folder/notes": "passes through the link", "fifo": "not a regular file", ".": "not a regular file",
		"two": "another hard link", "/dev/stderr": "it is a descriptor", "missing/f": "no such file",
	} {
		w.inside("echo ran", "--log", name).refuses(cause)
	}
	w.host("cat ~/notes").prints("mine\n")
	w.inside("echo ran", "--log", "f", "--write", "f").refuses("could change the log")
	w.inside("echo ran", "--log", "f", "--yolo").refuses("could change")
	w.inside("echo ran", append(withoutMounts, "--writes", "watched", "--log", "f")...).refuses("could change the log")
	const tamper = "echo forged >>kept || rm -f kept || mv kept moved"
	w.inside(tamper, append(withoutMounts, "--log", "kept")...).fails()
	w.inside(tamper, withoutMounts...).succeeds()
	w.exec("sh", "-c", "cordon --log f -- echo ran >>f").refuses("one of the command's streams")
	w.inside("echo ran", "--log", "~/elsewhere").succeeds().prints("ran\n")

	w.write(".cordon.json", `{"log": "~/notes"}`)
	w.inside("echo ran").refuses("would widen access: log")
	w.write(".cordon.json", `{"commands": {"deny": ["git push"]}}`)
	w.write("~/.config/cordon/settings.json", `{"log": "~/all.log"}`)
	w.cordon("-p", "read-only", "--", "git", "push").exits(126)
	w.logged("~/all.log", "command git push refused")

	// No act goes ahead without its line.
	w.write("~/full", strings.Repeat("\n", 1<<20))
	w.exec("sh", "-c", `trap "" XFSZ; exec prlimit --fsize=1048576 cordon --log ~/full -- echo ran`).refuses("cannot add to the log")
}

func TestALogsLastLineThatWasCutSpoilsNoOther(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.write("run.log", `{"cut`)
	w.inside("true", "--log", "run.log").succeeds()
	w.host("tail -n +2 run.log | jq -r .outcome").prints("allowed\nended\n")
	w.inside("echo >>run.log", "--log", "run.log").fails().says("refused to write").lacks("--write")
	w.inside("true", "--log", "-").refuses("name a file")
}
