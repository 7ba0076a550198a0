//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

// runResult is the Result object, spelled out apart from the product's type.
type runResult struct {
	Version, ExitCode, DurationMs                     int
	Signal, Stdout, Stderr, KilledBy, Error, Fix, Job string
	TimedOut, Truncated                               bool
	Enforced                                          struct {
		Engine, Network   string
		Writes            string
		Landlock          int
		Seccomp, Observed bool
		Limits, Waived    []string
	}
	Usage       struct{ CPUMs, PeakMemoryBytes int }
	Denials     []reportedDenial
	Changes     []struct{ Path, Kind string }
	Connections []reportedConnection
	Ports       []struct{ Host, Inside int }
}

type reportedDenial struct {
	Kind, Target, Rule, Fix, First string
	Count                          int
}

func (o outcome) decodeResult(text string) (r runResult) {
	o.t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	o.check(decoder.Decode(&r) == nil && !decoder.More() && r.Version == 1 && r.ExitCode == o.code,
		"one Result, with cordon's exit status, in "+text)
	return r
}

// reported runs a script under --json.
func (w *world) reported(script string, flags ...string) (runResult, outcome) {
	w.t.Helper()
	o := w.inside(script, append([]string{"--json"}, flags...)...)
	return o.decodeResult(o.stdout), o
}

func TestResultObject(t *testing.T) {
	asEach(t, func(w *world) {
		r, o := w.reported(`echo out; echo err >/dev/stderr; python3 -c 'x = b"x" * (64 << 20)'; exit 3`,
			"--report", "r.json", "--timeout", "5m")
		o.exits(3).check(o.stderr == "" && w.read("r.json") == o.stdout, "the same object in the file, and nothing else")
		o.shows(`{"version":1,"exitCode":3,"signal":"","timedOut":false,"durationMs":`).
			shows(`"stdout":"out\n","stderr":"err\n","truncated":false,"enforced":{"engine":"namespaces","landlock":` +
				fmt.Sprint(landlockABI) +
				`,"seccomp":true,"network":"none","limits":["timeout"],"waived":[],"writes":"broker","observed":true},"killedBy":"","usage":{"cpuMs":`).
			shows(`,"peakMemoryBytes":`).shows(`},"denials":[],"changes":[],"connections":[]}` + "\n")
		o.check(r.Usage.CPUMs > 0 && r.Usage.PeakMemoryBytes > 64<<20 && r.Usage.PeakMemoryBytes < 1<<30,
			"what python used")

		r, o = w.reported("kill -USR1 $$")
		o.exits(138).check(r.Signal == "SIGUSR1" && r.Error == "", "the signal")

		o = w.inside("echo out", "--report", "r.json").succeeds().prints("out\n")
		o.check(o.decodeResult(w.read("r.json")).Stdout == "", "the output left alone")
		o = w.host("cordon --report /dev/fd/3 -- sh -c '! test -e /dev/fd/3' 3>&1")
		o.decodeResult(o.stdout)
		w.inside("true", "--report", "/dev/null").succeeds()

		r, o = w.reported("seq 1000000; echo short >&2")
		o.stdout = ""
		o.check(r.Truncated && r.Stderr == "short\n" &&
			len(r.Stdout) < 1<<20+100 && strings.HasPrefix(r.Stdout, "1\n2\n") &&
			strings.HasSuffix(r.Stdout, "\n1000000\n") && strings.Contains(r.Stdout, "bytes left out]"),
			"both ends of the output")
	})
}

func TestResultSaysWhatWasNotKept(t *testing.T) {
	asEach(t, func(w *world) {
		r, o := w.reported("true", "--waive", "landlock,private-proc,kill-tree")
		o.check(len(r.Enforced.Waived) == 0, "no promise that was kept")
		r, o = w.reported("true", "--seccomp", "nested")
		o.check(slices.Equal(r.Enforced.Waived, []string{"landlock"}) && r.Enforced.Seccomp, "Landlock's file rules waived")
		r, o = w.reported("touch ../x", "--seccomp", "none")
		o.check(!r.Enforced.Seccomp && r.Enforced.Observed && len(r.Denials) == 1, "no filter, and still watched")
		r, o = w.reported("true", "--net", "host", "--waive", "host-sockets")
		o.check(r.Enforced.Network == "host" && slices.Contains(r.Enforced.Waived, "host-sockets") == (landlockABI < 6),
			"what this kernel keeps")
		r, o = w.reported("echo out", "--yolo")
		e := r.Enforced
		o.check(e.Engine == "host" && e.Landlock == 0 && !e.Seccomp && !e.Observed &&
			slices.Contains(e.Waived, "credentials") && r.Stdout == "out\n", "no wall")
	})
}

func TestResultOfAFailure(t *testing.T) {
	asEach(t, func(w *world) {
		for cause, flags := range map[string][]string{
			"missing does not exist": {"--write", "../missing"}, "unknown flag --wirte": {"--wirte"},
			"--profile is empty": {"-p", ""}, "cannot use the workspace": {"-w", "missing"},
		} {
			w.write("r.json", "stale")
			r, o := w.reported("touch ran", append([]string{"--report", "r.json"}, flags...)...)
			o.refuses(cause).check(strings.Contains(r.Error, cause) && r.Fix != "" &&
				r.Enforced.Engine == "" && w.read("r.json") == o.stdout, "the error in both")
		}
		for _, file := range []string{"missing/r.json", ".", "", "/dev/fd/9"} {
			r, o := w.reported("touch ran", "--report", file)
			o.refuses("report").check(r.Error != "" && !w.exists("ran"), "a refusal before the command starts")
		}
		o := w.cordon("--json", "--", "no-such-program").exits(127)
		o.check(strings.Contains(o.decodeResult(o.stdout).Error, "not found"), "the cause")
	})
}

func TestReportCannotBeForged(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/other/r.json", "other")
		for _, act := range []string{
			"echo forged >out/deep/r.json; chmod 400 out/deep/r.json",
			"ln -s ~/other/r.json out/deep/r.json",
			"ln kept out/deep/r.json",
			"mkfifo out/deep/r.json",
			"mkdir out/deep/r.json; touch out/deep/r.json/x",
			"echo forged >out/deep/r.json; chmod 500 out/deep; chmod 0 out",
			"mv out moved; mkdir -p out/deep; echo forged >out/deep/r.json",
			"rmdir out/deep; ln -s ~/other out/deep",
			"rm -r out",
			"rm via; mkdir via; echo forged >via/r.json",
			"ln -sfn ~/other via",
		} {
			w.host("rm -rf ./* .cordon-*; mkdir -p out/deep; ln -s out/deep via; echo kept >kept; echo stale >via/r.json")
			o := w.inside("set -e; test ! -e via/r.json; "+act+"; exit 7", "--report", "via/r.json").exits(7)
			o.decodeResult(w.host("cat via/r.json").stdout)
			o.check(w.read("~/other/r.json") == "other" && w.read("kept") == "kept\n", "no other file written")
		}
		// What an earlier run left.
		w.host("ln -s ~/other/r.json r.json; ln -s ~/other planted")
		o := w.inside("true", "--report", "r.json").succeeds()
		o.decodeResult(w.read("r.json"))
		w.inside("true", "--report", "planted/r.json").refuses("passes through the link").
			check(w.read("~/other/r.json") == "other", "no file written")

		r, o := w.reported(`echo '{"version":1}'; echo 'cordon: denied' >&2`)
		o.check(r.Stdout == "{\"version\":1}\n" && o.stderr == "", "the output as a string")
	})
}

func TestKilledRunLeavesNoStaleReport(t *testing.T) {
	asEach(t, func(w *world) {
		w.inside("true", "--report", "r.json").succeeds()
		p := w.start(w.sandbox("echo started; sleep 999", "--report", "r.json"))
		p.await("started")
		w.must(p.Process.Signal(os.Kill))
		p.wait().check(!w.exists("r.json"), "no report")
	})
}

func TestWatchingChangesNothingThatIsAllowed(t *testing.T) {
	asEach(t, func(w *world) {
		const script = `unshare -U true; probe find-key; python3 -c 'import socket; socket.socket(38, 5)' 2>&1 | tail -1; touch ../x; touch a; echo $?`
		plain := w.inside(script)
		r, o := w.reported(script, "--explain")
		o.check(r.Stdout == plain.stdout && r.Stderr == plain.stderr, "what a plain run prints: "+plain.stdout+plain.stderr)

		w.inside("probe own-listener").fails().says("busy")
		w.inside("probe own-listener", "--writes", "watched").succeeds()
		w.inside("probe own-listener", "--writes", "watched", "--explain").fails().says("busy")
		const filters = "grep ^Seccomp_filters /proc/self/status"
		w.inside(filters, "--seccomp", "none").prints(w.host(filters).stdout)

		// A user's filter still decides, also by the one verdict that a notification would outrank.
		for action, observed := range map[string]bool{withENOSPC: true, `"action": "SCMP_ACT_TRACE"`: false} {
			w.write("~/own.json", refusing(action, `"mkdir", "mkdirat"`))
			r, o = w.reported("mkdir made", "--seccomp", w.path("~/own.json"))
			o.fails().check(r.Enforced.Observed == observed && !w.exists("made"), fmt.Sprint("observed is ", observed))
		}
	})
}

func TestRunIsAsSafeWithoutAListener(t *testing.T) {
	asEach(t, func(w *world) {
		// The host's filter answers as the kernel does under another listener, such as WSL2's.
		const busy = `"action": "SCMP_ACT_ERRNO", "errnoRet": 16, "args": [{"index": 1, "value": 8, "valueTwo": 8, "op": "SCMP_CMP_MASKED_EQ"}]`
		o := w.onHostWithout(busy, `"seccomp"`,
			"cordon --json --explain -c 'touch ../x || unshare -U true || mkdir .vscode'").says("could not watch")
		r := o.decodeResult(o.stdout)
		o.check(!r.Enforced.Observed && r.Enforced.Seccomp &&
			strings.Contains(r.Stderr, "Operation not permitted") && !w.exists("../x"), "the same walls, unobserved")
		o.check(len(r.Denials) == 1 && r.Denials[0].Target == w.path(".vscode") &&
			r.Denials[0].Fix == "--write "+w.path(".vscode"), "the quarantine as a denial")
	})
}

func TestPeakMemoryIsNotInits(t *testing.T) {
	asEach(t, func(w *world) {
		for _, o := range []outcome{w.inside("true", "--json"), w.namedSession("s").run("true", "--json")} {
			peak := o.succeeds().decodeResult(o.stdout).Usage.PeakMemoryBytes
			o.check(peak > 0 && peak < 6<<20, "less than a Go program's memory")
		}
	})
}
