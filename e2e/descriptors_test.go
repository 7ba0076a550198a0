//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/profiles"
)

// inBash runs a script outside any sandbox. In it, "$@" starts cordon with these words.
func (w *world) inBash(script string, cordon ...string) outcome {
	w.t.Helper()
	return w.exec(append([]string{"bash", "-c", script, "bash"}, cordon...)...)
}

func TestDescriptorsArePassed(t *testing.T) {
	for _, engine := range []profiles.Engine{
		profiles.EngineNamespaces, profiles.EngineRunc, profiles.EngineLandlock, profiles.EngineHost,
	} {
		t.Run(string(engine), func(t *testing.T) {
			asEach(t, func(w *world) {
				r := w.withEngine(engine)
				w.namedSession("")
				w.write("~/in", "input\n")
				for _, cordon := range [][]string{r.commandLine(), r.commandLine("--session", "s")} {
					w.inBash(`"$@" diff <(echo a) <(echo b)`, cordon...).exits(1).prints("1c1\n< a\n---\n> b\n")
					w.exec(slices.Concat([]string{"zsh", "-fc", `"$@" cat <(echo a) <(echo b)`, "zsh"}, cordon)...).
						succeeds().prints("a\nb\n")
					w.inBash(`"$@" dd status=none if=<(echo a) of=>(tr a b) | cat`, cordon...).succeeds().prints("b\n")
					// These numbers are in use in init, and the gaps must stay closed.
					w.inBash(`"$@" --fd 4 --fd 3 --fd 3 --fd 1 --fd 200 bash -c 'ls /proc/$$/fd; cat <&3 >&200; cat <&4' \
						3<~/in 4< <(echo piped) 5<~/in 200>~/out; cat ~/out`, cordon...).
						succeeds().prints("0\n1\n2\n200\n3\n4\npiped\ninput\n")
					w.inBash(`"$@" -c 'cat <&3' 3<~/in`, cordon...).fails().prints("")
				}
				// No copy stays behind in the session, for the reader to wait on.
				w.inBash(`"$@" --fd 3 -c 'echo a >&3' 3>&1 >/dev/null | cat`, r.commandLine("--session", "s")...).
					succeeds().prints("a\n")
			})
		})
	}
}

func TestPassedFileKeepsItsAccess(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/in", "input\n")
		for _, profile := range []string{"default", "contained"} {
			cordon := []string{"cordon", "-p", profile, "--fd", "3", "-c"}
			w.inBash(`"$@" 'cat /dev/fd/3' 3<~/in`, cordon...).succeeds().prints("input\n")
			w.inBash(`"$@" 'echo x >>/dev/fd/3' 3<~/in`, cordon...).fails()
			w.inBash(`"$@" 'echo y >>/dev/fd/3' 3>>~/in; cat ~/in; echo input >~/in`, cordon...).
				succeeds().prints("input\ny\n")
		}
	})
}

func TestOnlyPipesThatArgumentsNameArePassedUnasked(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/in", "input\n")
		const pipe = ` 7< <(echo piped)`
		w.inBash(`cordon -- cat /dev/fd/7` + pipe).succeeds().prints("piped\n")
		w.inBash(`cordon -- sh -c 'cat $1' sh /dev/fd/7` + pipe).succeeds().prints("piped\n")
		for _, script := range []string{
			`cordon -- cat /dev/fd/7 7<~/in`, `cordon -- cat /dev/fd/7/in 7<~`, `cordon -- cat /dev/fd/77` + pipe,
			`cordon -c 'cat /dev/fd/7'` + pipe, `cordon --shell 'cat /dev/fd/7'` + pipe,
			`cordon -- bash -c -- 'cat /dev/fd/7'` + pipe,
		} {
			w.inBash(script).fails().prints("")
		}
	})
}

func TestDescriptorsThatReachFurtherAreRefused(t *testing.T) {
	asEach(t, func(w *world) {
		w.namedSession("")
		w.write("~/in", "input\n")
		opening := func(expression string) string {
			return fmt.Sprintf(
				`python3 -c 'import os, sys; os.dup2(%s, 9); os.execvp("cordon", sys.argv[1:])' "$@" --fd 9 echo ran`, expression)
		}
		for _, cordon := range [][]string{{"cordon", "run"}, {"cordon", "run", "--session", "s"}} {
			w.inBash(opening(`os.open("../in", os.O_RDONLY)`), cordon...).succeeds().prints("ran\n")
			w.inBash(`"$@" --fd 3 --fd 4 --report /dev/fd/5 echo ran 3</dev/null 4>a 5>b`, cordon...).
				succeeds().prints("ran\n")
			for script, cause := range map[string]string{
				`"$@" --fd 3 echo ran 3<~`:                            "descriptor 3: it is a folder",
				`"$@" --detach --fd 3 echo ran 3<~`:                   "descriptor 3: it is a folder",
				`"$@" --fd 3 echo ran`:                                "not open",
				`"$@" --fd 3,4 echo ran`:                              "one descriptor's number",
				`"$@" --fd -1 echo ran`:                               "one descriptor's number",
				`ulimit -n 2048; "$@" --fd 1024 echo ran 1024<~/in`:   "above 1023",
				`"$@" --fd 3 --report /dev/fd/4 echo ran 3>a 4>&3`:    "could forge it",
				`"$@" --report /dev/fd/3 echo /dev/fd/3 3> >(cat >a)`: "could forge it",
				`for i in {10..138}; do eval "exec $i<~/in"; set -- "$@" --fd $i; done; "$@" echo ran`: "at most 128",
				opening(`os.open("../in", os.O_PATH)`):                                                 "O_PATH",
				opening(`os.openpty()[0]`):                                                             "it is a terminal",
				opening(`os.openpty()[1]`):                                                             "it is a terminal",
				opening(`os.pidfd_open(os.getppid())`):                                                 "no file, pipe",
			} {
				w.inBash(script, cordon...).refuses(cause).prints("")
			}
		}
	})
}

func TestJobGetsItsDescriptors(t *testing.T) {
	asEach(t, func(w *world) {
		w.namedSession("")
		w.inBash(`id=$(cordon --detach -- sh -c 'cat $1; cat $2 >&2' sh <(echo a) <(echo b)); cordon job wait $id && cordon job logs $id`).
			succeeds().prints("a\nb\n")
	})
}

func TestToolGVisorRefusesDescriptors(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.namedSession("")
	for _, cordon := range [][]string{{"cordon", "--engine", "runsc"}, {"cordon", "--engine", "runsc", "--session", "s"}} {
		w.inBash(`"$@" -- cat <(echo a)`, cordon...).refuses("cannot pass descriptor 63")
		w.inBash(`"$@" -- cat < <(echo a)`, cordon...).succeeds().prints("a\n")
		w.inBash(`"$@" -- bash -c 'cat <(echo a)'`, cordon...).succeeds().prints("a\n")
	}
}

// The makefile is the manual's.
func TestMakeSharesItsJobsWithTheSandbox(t *testing.T) {
	asEach(t, func(w *world) {
		_, recipe, _ := strings.Cut(w.read(base+"/checkout/docs/commands.md"), "```make\n")
		recipe, _, _ = strings.Cut(recipe, "```")
		w.write("Makefile", recipe)
		// Each job waits for the other two, so they end only if all run at once.
		w.write("src/Makefile",
			"all: a b c\na b c:\n\t@touch $@.up; $(if $(MEET),until test -e a.up -a -e b.up -a -e c.up; do sleep 0.02; done)\n")
		w.exec("make", "-j3", "MEET=1").succeeds().lacks("jobserver unavailable").lacks("tokens")
		w.exec("make").succeeds()
		w.exec("make", "-j3", "jobserver=").exits(0).says("jobserver unavailable")
	})
}
